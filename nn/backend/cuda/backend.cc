// The library's entry: finds the cards and opens devices on them.
#include "absl/strings/escaping.h"
#include "nn/backend/cuda/trainers.h"

namespace halyard::cuda {
namespace {

// bfloat16 and TF32 came with it.
constexpr int kLeastComputeCapability = 8;

class CudaDevice : public GpuDevice {
 public:
  CudaDevice(Card& card, GpuPrecision precision) : card_(card), precision_(precision) {}

  absl::StatusOr<std::unique_ptr<Program>> Compile(const Graph& graph, const Examples& examples) override {
    std::unique_ptr<Program> program;
    RETURN_IF_ERROR(Guard(card_.ordinal(), [&] { program = NewProgram(card_, precision_, graph, examples); }));
    return program;
  }

  absl::StatusOr<std::unique_ptr<ResidentTrainer>> CompileResident(const ResidentSpec& spec) override {
    std::unique_ptr<ResidentTrainer> trainer;
    RETURN_IF_ERROR(Guard(card_.ordinal(), [&] { trainer = NewResidentTrainer(card_, precision_, spec); }));
    return trainer;
  }

  std::shared_ptr<void> Pin(const void* start, int64_t bytes, bool read_only) override {
    void* range = const_cast<void*>(start);
    const absl::Status pinned = Guard(
        card_.ordinal(), [&] { Check(cudaHostRegister(range, bytes, read_only ? cudaHostRegisterReadOnly : 0)); });

    return pinned.ok() ? std::shared_ptr<void>(range, cudaHostUnregister) : nullptr;
  }

 private:
  Card& card_;
  const GpuPrecision precision_;
};

class CudaBackend : public GpuBackend {
 public:
  absl::Status FindCards() {
    // Trials on one card run side by side only as far as there are hardware queues, and the default is 8.
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", /*overwrite=*/0);
    int count = 0;
    if (const cudaError_t result = cudaGetDeviceCount(&count); result != cudaSuccess) {
      return absl::NotFoundError(absl::StrCat("CUDA: ", cudaGetErrorString(result)));
    }
    for (int ordinal = 0; ordinal < count; ++ordinal) {
      cudaDeviceProp card = {};
      if (cudaGetDeviceProperties(&card, ordinal) != cudaSuccess || card.major < kLeastComputeCapability) continue;
      gpus_.push_back({absl::BytesToHexString({card.uuid.bytes, sizeof card.uuid.bytes}), card.name,
                       static_cast<int64_t>(card.totalGlobalMem)});
      ordinals_.push_back(ordinal);
    }
    cards_.resize(gpus_.size());
    if (!gpus_.empty()) return absl::OkStatus();
    return absl::NotFoundError(absl::StrCat("no GPU has compute capability ", kLeastComputeCapability, ".0 or later"));
  }

  const std::vector<GpuInfo>& gpus() const override { return gpus_; }

  absl::StatusOr<std::unique_ptr<GpuDevice>> Open(int index, GpuPrecision precision) override {
    if (index < 0 || index >= cards_.size()) return Failure("there is no GPU ", index);
    const std::lock_guard lock(mutex_);
    if (!cards_[index]) {
      RETURN_IF_ERROR(Guard(ordinals_[index], [&] { cards_[index] = std::make_unique<Card>(ordinals_[index]); }));
    }
    return std::make_unique<CudaDevice>(*cards_[index], precision);
  }

 private:
  std::vector<GpuInfo> gpus_;
  std::vector<int> ordinals_;
  std::mutex mutex_;
  // A card's context takes memory and time, so only its owner makes one.
  std::vector<std::unique_ptr<Card>> cards_;
};

}  // namespace
}  // namespace halyard::cuda

extern "C" [[gnu::visibility("default")]] void HALYARD_GPU_ENTRY(absl::StatusOr<halyard::GpuBackend*>* result) {
  auto backend = std::make_unique<halyard::cuda::CudaBackend>();
  const absl::Status found = backend->FindCards();
  *result = found.ok() ? absl::StatusOr<halyard::GpuBackend*>(backend.release()) : found;
}
