// Holds Highway's dispatch to AVX2 when the environment does that to oneDNN, so that one variable limits every kernel.
#include <hwy/targets.h>

#include <cstdlib>

#include "absl/strings/match.h"

namespace halyard {
namespace {

bool LimitVectors() {
  // oneDNN reads both names, in this order.
  const char* limit = std::getenv("ONEDNN_MAX_CPU_ISA");
  if (limit == nullptr) limit = std::getenv("DNNL_MAX_CPU_ISA");
  if (!HWY_ARCH_X86 || limit == nullptr || !absl::StartsWithIgnoreCase(limit, "AVX2")) return false;
  // The lower a target's bit, the wider its vectors.
  hwy::DisableTargets(HWY_AVX2 - 1);
  return true;
}

[[maybe_unused]] const bool kLimited = LimitVectors();

}  // namespace
}  // namespace halyard
