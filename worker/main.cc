#include "host/roles.h"

int main(int argc, char** argv) { return halyard::HostCommand(halyard::Role::kWorker, {argv + 1, argv + argc}); }
