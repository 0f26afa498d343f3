#include "nn/backend/gpu.h"

#include <dlfcn.h>

#include "base/files.h"

#define HALYARD_QUOTE_TOKEN(token) #token
#define HALYARD_QUOTE(macro) HALYARD_QUOTE_TOKEN(macro)

namespace halyard {
namespace {

constexpr char kLibrary[] = "libhalyard_cuda.so";

// Beside the program, or where Bazel builds it.
absl::StatusOr<Path> FindLibrary() {
  std::error_code unreadable;
  const Path folder = std::filesystem::read_symlink("/proc/self/exe", unreadable).parent_path();
  for (const Path& place : {folder, folder / "../nn/backend/cuda"}) {
    if (Exists(place / kLibrary)) return place / kLibrary;
  }
  return absl::NotFoundError(absl::StrCat("there is no ", kLibrary, " in ", folder.string(),
                                          "; build Halyard where the CUDA toolkit and cuDNN are installed"));
}

absl::StatusOr<GpuBackend*> LoadOnce() {
  if (dlopen("libcuda.so.1", RTLD_LAZY) == nullptr) {
    return absl::NotFoundError("there is no NVIDIA driver (libcuda.so.1)");
  }
  ASSIGN_OR_RETURN(const Path path, FindLibrary());
  void* library = dlopen(path.c_str(), RTLD_LAZY);
  void* entry = library != nullptr ? dlsym(library, HALYARD_QUOTE(HALYARD_GPU_ENTRY)) : nullptr;
  if (entry == nullptr) return absl::NotFoundError(absl::StrCat("cannot load the CUDA back end: ", dlerror()));
  absl::StatusOr<GpuBackend*> backend;
  reinterpret_cast<GpuEntry>(entry)(&backend);
  return backend;
}

}  // namespace

absl::StatusOr<GpuBackend*> GpuBackend::Load() {
  static const auto* const backend = new absl::StatusOr<GpuBackend*>(LoadOnce());
  return *backend;
}

}  // namespace halyard
