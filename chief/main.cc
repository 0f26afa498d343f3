#include "host/roles.h"

int main(int argc, char** argv) { return halyard::ChiefCommand({argv + 1, argv + argc}); }
