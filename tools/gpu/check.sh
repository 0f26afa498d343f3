#!/usr/bin/env bash
# Runs in a folder that bundle.sh made, on a GPU host.
#
#   ./check.sh [tests] [sanitizer] [accuracies] [study] [bench]     default: all
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"
[[ -d lib ]] || tar -xf libraries.tar.xz
tar -xf programs.tar.xz
export HALYARD_BIN=$PWD/tools LD_LIBRARY_PATH="$PWD/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# A skipped test is no pass here.
run_tests() {
  "$@" --gtest_brief=1 | tee "$scratch/log"
  if grep -q SKIPPED "$scratch/log"; then return 1; fi
}

tests() {
  run_tests nn/backend/cuda/cuda_test
  run_tests tests/gpu_test
}

sanitizer() {
  # One test asks for too much memory on purpose.
  run_tests compute-sanitizer --error-exitcode=1 --report-api-errors=no nn/backend/cuda/cuda_test
}

accuracies() {
  python3 tools/bench/gpu_accuracies.py jobs --fashion-mnist=fashion-mnist
}

# Examples a second in a study of 27 convnets, and in one of them alone.
study() {
  local job=(run --job=tools/bench/convnet.json topology.workers=1 topology.ps=0 training.batch_size=64
    training.max_seconds=null training.max_steps=18000 "training.precision=$1")
  tools/halyard "${job[@]}" --job_dir="$scratch/alone$1" | grep ^done
  tools/halyard "${job[@]}" --job_dir="$scratch/study$1" 'tune={"max_trials": 27,
    "scheduler": {"successive_halving": {"min_steps": 2000}},
    "space": {"optimizer.learning_rate": {"log_uniform": {"min": 0.001, "max": 1}}}}' | grep ^done
}

bench() {
  python3 tools/bench/compare.py --gpu --python=python3 --peers=peers --rounds=1 --seconds=3 \
    convnet mlp resnet20 resnet44 lstm
}

(($#)) || set -- tests sanitizer accuracies study bench
for part in "$@"; do
  echo "== $part"
  case $part in
    tests | sanitizer | accuracies | bench) "$part" ;;
    study) study float32; study bfloat16 ;;
    *) echo "unknown part: $part" >&2 && exit 2 ;;
  esac
done
