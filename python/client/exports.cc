// The library's whole interface, which python/halyard/torch/_client.py declares again. Plain C, so that one wheel
// serves every version of Python, and no C++ symbol can meet one of PyTorch's or TensorFlow's.
#include <fcntl.h>

#include "optim/initializer.h"
#include "python/client/session.h"

namespace halyard {

extern "C" {

Session* HalyardOpen(int line) {
  fcntl(line, F_SETFD, FD_CLOEXEC);
  return new Session(Descriptor(line));
}

void HalyardNext(Session* session, SlotOfWork* slot) { *slot = session->Next(); }

// Returns its number, or -1.
int HalyardFind(const Session* session, const char* name, int64_t* begin, int64_t* end) {
  const int variable = session->VariableNamed(name);
  if (variable < 0) return -1;
  *begin = session->RangeOf(variable).begin;
  *end = session->RangeOf(variable).end;
  return variable;
}

const char* HalyardSetting(const Session* session, const char* name) { return session->Setting(name); }

void HalyardLookup(Session* session, int variable, const int64_t* ids, size_t count, float* rows) {
  session->Lookup(variable, {ids, count}, rows);
}

void HalyardAddRowGradients(Session* session, int variable, const int64_t* ids, size_t count, const float* gradients) {
  session->AddRowGradients(variable, {ids, count}, gradients);
}

void HalyardFinish(Session* session, double mean_loss, const TorchGroup* groups, const int32_t* group_of) {
  session->Finish(mean_loss, groups, group_of);
}

void HalyardSayLastWord(Session* session, const char* message) { session->SayLastWord(message); }

// What ids without a row read as.
void HalyardFillAbsent(const char* name, int64_t seed, int width, double stddev, int admit_after, const int64_t* ids,
                       size_t count, float* rows) {
  proto::Variable table;
  table.set_name(name);
  table.add_shape(width);
  table.set_normal_deviation(stddev);
  table.mutable_table()->set_admit_after(admit_after);
  const RowInitializer initializer(table, seed);
  for (size_t i = 0; i < count; ++i) initializer.FillAbsent(Key::OfSigned(0, ids[i]), rows + i * width);
}

}  // extern "C"

}  // namespace halyard
