#include "host/timed_command.h"

#include "absl/strings/str_cat.h"

namespace halyard {
namespace {

std::string KindOf(const proto::Command& command) {
  const google::protobuf::FieldDescriptor* kind = proto::Command::descriptor()->FindFieldByNumber(command.kind_case());
  return kind != nullptr ? std::string(kind->name()) : "";
}

}  // namespace

TimedCommand::TimedCommand(const proto::Command& command)
    : is_lease_(command.has_train()),
      span_(is_lease_ ? absl::StrCat("steps ", command.train().begin() + 1, " to ", command.train().end())
                      : KindOf(command)),
      clock_(command.group(), command.task(), KindOf(command)) {}

void TimedCommand::Finish(proto::Reply& reply) {
  if (is_lease_) {
    for (const double seconds : clock_.Stop()) reply.add_phase_seconds(seconds);
  }
}

proto::Reply ReplyToGlance(const proto::Command::Glance& glance) {
  if (glance.trace()) StartTracing();
  proto::Reply reply;
  proto::Sight& sight = *reply.mutable_sight();
  sight.set_now(NowNanoseconds());
  for (const PhaseClock::Activity& activity : PhaseClock::Activities()) {
    proto::Sight::Activity& entry = *sight.add_activities();
    entry.set_group(activity.group);
    entry.set_task(activity.task);
    entry.set_command(activity.command);
    entry.set_phase(static_cast<int>(activity.phase));
    entry.set_seconds(activity.seconds_in_phase);
  }
  if (!glance.trace()) return reply;
  for (TraceSpan& span : TakeSpans()) {
    proto::Sight::Span& entry = *sight.add_spans();
    entry.set_name(std::move(span.name));
    entry.set_thread(span.thread);
    entry.set_begin(span.begin);
    entry.set_end(span.end);
    entry.set_fine(span.fine);
  }
  return reply;
}

}  // namespace halyard
