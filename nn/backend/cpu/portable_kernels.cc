#include "nn/backend/cpu/kernels.h"

// Highway compiles the rest of this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nn/backend/cpu/portable_kernels.cc"
#include <hwy/foreach_target.h>  // Before highway.h.

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace halyard::cpu::HWY_NAMESPACE {
namespace {

struct LineRunner {
  // The op and its operands are copies, so that the compiler knows that no store changes them.
  template <typename Kind>
  HWY_NOINLINE void operator()(const Kind kind) const {
    const Operands<float> own = operands;
    if constexpr (requires { kind.RunTogether(OneThread(), begin, end, own); }) {
      kind.RunTogether(OneThread(), begin, end, own);
    } else {
      for (int64_t line = begin; line < end; ++line) kind.Run(OneThread(), line, own);
    }
  }

  const Operands<float>& operands;
  int64_t begin, end;
};

void RunAny(const PortableOp& op, const Operands<float>& operands, int64_t begin, int64_t end) {
  std::visit(LineRunner{operands, begin, end}, op);
}

}  // namespace
}  // namespace halyard::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace halyard::cpu {

HWY_EXPORT(RunAny);
void RunLines(const PortableOp& op, const Operands<float>& operands, int64_t begin, int64_t end) {
  HWY_DYNAMIC_DISPATCH(RunAny)(op, operands, begin, end);
}

}  // namespace halyard::cpu
#endif
