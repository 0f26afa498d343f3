#!/usr/bin/env python3
"""Runs Halyard beside TensorFlow and PyTorch on the workloads in this folder, and prints the ratios.

Each round runs every contender once, so that a change in the machine's load meets them all. The table has medians.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from harness import (
    HERE,
    add_python_options,
    output_of,
    print_head,
    print_row,
    python_package,
    read_json,
    result_of,
    tf_python,
    torch_python,
)

NOT_OFFERED = [("TF ps", "lstm")]
# Halyard's own kernels follow oneDNN's limit.
AVX2_ONLY = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}

# From a job file to examples a second.
Contender = Callable[[Path], float]


def last_rate(*command: object) -> float:
    return float(json.loads(output_of(*command).splitlines()[-1])["examples_per_second"])


def run_peer(options: argparse.Namespace, script: str, flags: str, job: Path) -> float:
    python = tf_python(options) if script == "tf_peer.py" else torch_python(options)
    return last_rate(python, options.peers / script, job.stem, "--seconds", options.seconds, *flags.split())


@cache
def torch_jobs(python: str) -> subprocess.Popen[str]:
    """It ends with its input, and so with this process."""
    return subprocess.Popen([python, HERE / "torch_jobs.py"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def run_torch(options: argparse.Namespace, ddp: bool, job: Path) -> float:
    if not options.shapes:
        flags = f"--workers {2 if ddp else 1} {'--bf16' if options.bfloat16 else ''}"
        return run_peer(options, "torch_peer.py", flags, job)
    peer = torch_jobs(torch_python(options))
    assert peer.stdin and peer.stdout
    request = {"job": str(job), "ddp": ddp, "bfloat16": options.bfloat16, "seconds": options.seconds}
    print(json.dumps(request), file=peer.stdin, flush=True)
    return float(peer.stdout.readline() or sys.exit(f"torch_jobs.py failed on {job}"))


def run_halyard(options: argparse.Namespace, precision: str, mode: str, job: Path) -> float:
    overrides = [f"training.max_seconds={options.seconds}", f"training.precision={precision}", f"training.mode={mode}"]
    overrides += ["topology.gpus_per_worker=1", "topology.workers=1"] if options.gpu else ["topology.gpus_per_worker=0"]
    if options.gpu or mode == "async":
        # An update is then one worker's batch.
        overrides += [f"training.batch_size={read_json(job)['training']['batch_size'] // 2}"]
    return float(result_of(job, *overrides, *options.set)["examples_per_second"])


def run_torch_client(options: argparse.Namespace, job: Path) -> float:
    with tempfile.TemporaryDirectory() as folder:
        return last_rate(
            "env",
            f"PYTHONPATH={python_package()}",
            torch_python(options),
            HERE / "torch_client.py",
            job.stem,
            f"--peers={options.peers}",
            f"--seconds={options.seconds}",
            f"--job-dir={folder}",
        )


def contest(options: argparse.Namespace) -> tuple[dict[str, Contender], dict[str, list[str]]]:
    """The contenders, and for each ratio the one that is measured and then the rivals of which the fastest counts."""
    if options.gpu:
        torch = partial(run_peer, options, "torch_peer.py")
        return {
            "Halyard bfloat16": partial(run_halyard, options, "bfloat16", "sync"),
            "Halyard float32": partial(run_halyard, options, "float32", "sync"),
            "PyTorch's best": partial(torch, "--workers 1 --device cuda --bf16 --compile --graph"),
            "PyTorch eager": partial(torch, "--workers 1 --device cuda"),
        }, {"To the best": ["Halyard bfloat16", "PyTorch's best"], "To eager": ["Halyard bfloat16", "PyTorch eager"]}
    distributed: dict[str, Contender] = {"DDP": partial(run_torch, options, True)}
    if options.torch:
        return {"halyard.torch": partial(run_torch_client, options), **distributed}, {
            "To DDP": ["halyard.torch", "DDP"]
        }
    rival = "DDP"
    if not options.bfloat16 and not options.shapes:
        distributed = {"TF ps": partial(run_peer, options, "tf_peer.py", "--workers 2"), **distributed}
        rival = "the faster distributed peer"
    in_mode = partial(run_halyard, options, "bfloat16" if options.bfloat16 else "float32")
    own: dict[str, Contender] = {"Halyard": partial(in_mode, "sync")}
    ratios = {f"To {rival}": ["Halyard", *distributed], "To one process": ["Halyard", "One process"]}
    if options.also_async:
        own["Halyard async"] = partial(in_mode, "async")
        ratios[f"Async to {rival}"] = ["Halyard async", *distributed]
    return {**own, **distributed, "One process": partial(run_torch, options, False)}, ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help="job files' names, without .json; default: all")
    rivals = parser.add_mutually_exclusive_group(required=True)
    rivals.add_argument("--peers", type=Path, help="the folder with tf_peer.py and torch_peer.py")
    rivals.add_argument("--shapes", action="store_true", help="run the jobs in shapes/, which PyTorch reads too")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--gpu", action="store_true", help="compare on one GPU, with PyTorch alone")
    mode.add_argument("--bfloat16", action="store_true", help="compare in mixed precision on the CPU, with PyTorch")
    mode.add_argument("--torch", action="store_true", help="compare halyard.torch with DDP")
    mode.add_argument("--avx2", action="store_true", help="limit every contender to AVX2")
    parser.add_argument("--async", dest="also_async", action="store_true", help="add Halyard in async mode")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("--set", action="append", default=[], metavar="PATH=VALUE", help="an override for Halyard")
    add_python_options(parser)
    options = parser.parse_args()
    if (options.shapes or options.also_async) and (options.gpu or options.torch):
        parser.error("--shapes and --async go with neither --gpu nor --torch")
    jobs = {job.stem: job for job in sorted((HERE / "shapes" if options.shapes else HERE).glob("*.json"))}
    if unknown := set(options.workloads) - set(jobs):
        parser.error(f"there is no workload {min(unknown)}; there are {', '.join(jobs)}")
    if options.avx2:
        os.environ.update(AVX2_ONLY)
    contenders, ratios = contest(options)
    print_head("Workload", *contenders, *ratios)
    for workload in options.workloads or jobs:
        rates: dict[str, list[float]] = defaultdict(list)
        for _ in range(options.rounds):
            for name, run in contenders.items():
                rates[name].append(0 if (name, workload) in NOT_OFFERED else run(jobs[workload]))
        median = {name: statistics.median(values) for name, values in rates.items()}
        cells = [f"{rate:,.0f}" if rate else "" for rate in median.values()]
        cells += [f"{median[own] / max(median[name] for name in others):.2f}×" for own, *others in ratios.values()]
        print_row(workload, *cells)


if __name__ == "__main__":
    main()
