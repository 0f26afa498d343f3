#include <gtest/gtest.h>

#include "base/fuzzing.h"

// libFuzzer's own names.
extern "C" {

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

// Now and then starts again from a seed, so that no corpus has to be kept.
size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned int random) {
  static const auto* const seeds = new std::vector(halyard::FuzzSeeds());
  if (random % 64 == 0) size = (*seeds)[random / 64 % seeds->size()].copy(reinterpret_cast<char*>(data), most);
  return LLVMFuzzerMutate(data, size, most);
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  GTEST_FLAG_SET(break_on_failure, true);
  halyard::Fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
}
