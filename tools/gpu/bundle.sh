#!/usr/bin/env bash
# Packs all that a GPU host needs to test and time Halyard, but for its driver, cuBLAS, cuDNN and PyTorch.
#
#   tools/gpu/bundle.sh DIR [FOLDER...]     the FOLDERs are peers, jobs, data and fashion-mnist; see docs/gpu.md
#
# Copy DIR to the host, which needs a glibc as new as this machine's, and run DIR/check.sh there.
set -euo pipefail

mkdir -p "${1:?usage: bundle.sh DIR [FOLDER...]}"
out=$(realpath "$1")
[[ $# -lt 2 ]] || cp -r --no-preserve=mode --target-directory="$out" "${@:2}"
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

programs=(tools/halyard nn/backend/cuda/libhalyard_cuda.so nn/backend/cuda/cuda_test tests/gpu_test)
./bazelw build //tools:halyard //nn/backend/cuda:{libhalyard_cuda.so,cuda_test} //tests:gpu_test
tar -chJf "$out/programs.tar.xz" tools/bench -C bazel-bin/ "${programs[@]}"

if [[ ! -e $out/libraries.tar.xz ]]; then
  (cd bazel-bin && ldd "${programs[@]}") | awk '$3 ~ /^\// { print $3 }' | sort -u |
    grep -Ev '/(libc|libm|libdl|librt|libpthread|libstdc\+\+|libgcc_s)\.so|/libcu|/libnv' |
    tar -chJf "$out/libraries.tar.xz" --transform='s|.*/|lib/|' --absolute-names --files-from=-
fi
cp tools/gpu/check.sh "$out/"
