// The devices of this process, as its chief sees them.
#pragma once

#include "nn/backend/gpu.h"
#include "proto/control.pb.h"

namespace halyard {

// With HALYARD_SPLIT_GPU=N each card is listed as N cards, so that a machine with one can test what needs several.
void ListGpus(proto::Hello& hello);

absl::StatusOr<std::unique_ptr<GpuDevice>> OpenGpu(const proto::Command::CreateReplica& spec);

absl::StatusOr<std::unique_ptr<Device>> OpenCpu(const proto::Job& job);

}  // namespace halyard
