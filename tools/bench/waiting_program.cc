// For scale.py: the program of an external model with one tensor, whose compute is a wait of argv[1] seconds.
#include "base/clock.h"
#include "python/client/session.h"

int main(int argc, char** argv) {
  const char* line = std::getenv(halyard::kProgramLineVariable);
  if (argc != 2 || line == nullptr) return 2;
  halyard::Session session((halyard::Descriptor(std::stoi(line))));
  const halyard::TorchGroup sgd = {.type = halyard::TorchGroup::kSgd, .lr = 0.01};
  const int32_t group = 0;
  while (true) {
    session.Next();
    halyard::SleepSeconds(std::stod(argv[1]));
    session.Finish(/*mean_loss=*/1, &sgd, &group);
  }
}
