#include "worker/devices.h"

#include "absl/strings/numbers.h"
#include "nn/backend/cpu/cpu_device.h"

namespace halyard {
namespace {

int Split() {
  int parts = 1;
  return absl::SimpleAtoi(absl::NullSafeStringView(std::getenv("HALYARD_SPLIT_GPU")), &parts) ? std::clamp(parts, 1, 64)
                                                                                              : 1;
}

}  // namespace

void ListGpus(proto::Hello& hello) {
  const absl::StatusOr<GpuBackend*> backend = GpuBackend::Load();
  if (!backend.ok()) return hello.set_why_no_gpu(std::string(backend.status().message()));
  for (const GpuInfo& card : (*backend)->gpus()) {
    for (int part = 0; part < Split(); ++part) {
      proto::Hello::Gpu& gpu = *hello.add_gpus();
      gpu.set_id(absl::StrCat(card.id, "/", part));
      gpu.set_name(card.name);
      gpu.set_memory_bytes(card.memory_bytes / Split());
    }
  }
}

absl::StatusOr<std::unique_ptr<GpuDevice>> OpenGpu(const proto::Command::CreateReplica& spec) {
  ASSIGN_OR_RETURN(GpuBackend * backend, GpuBackend::Load());
  const bool mixed = spec.job().training().precision() == proto::Training::bfloat16;
  return backend->Open(spec.gpu() / Split(), mixed ? GpuPrecision::kBfloat16 : GpuPrecision::kTf32);
}

absl::StatusOr<std::unique_ptr<Device>> OpenCpu(const proto::Job& job) {
  const bool mixed = job.training().precision() == proto::Training::bfloat16;
  if (mixed && !CpuHasBfloat16()) {
    return BadInput(
        "training.precision is bfloat16, but this processor lacks the AVX-512 BF16 instructions; use "
        "training.precision=float32");
  }
  return NewCpuDevice(job.topology().threads_per_replica(), mixed ? CpuPrecision::kBfloat16 : CpuPrecision::kFloat32);
}

}  // namespace halyard
