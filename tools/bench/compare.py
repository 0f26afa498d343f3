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
from functools import partial
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "halyard"

NOT_OFFERED = [("TF ps", "lstm")]


def output_of(command: list[str]) -> str:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def python_with(package: str) -> str:
    """The interpreter of an environment that holds `package`, made on first use."""
    folder = CACHE / f"peer-{package}"
    python = str(folder / "bin/python")
    if not (folder / ".complete").exists():
        print(f"installing {package} into {folder}", file=sys.stderr)
        output_of([sys.executable, "-m", "venv", str(folder)])
        output_of([python, "-m", "pip", "install", "numpy", package])
        (folder / ".complete").touch()
    return python


def run_peer(options: argparse.Namespace, package: str, script: str, flags: str, workload: str) -> float:
    python = (options.tf_python if script == "tf_peer.py" else None) or options.python or python_with(package)
    command = [python, str(options.peers / script), workload, "--seconds", str(options.seconds), *flags.split()]
    return float(json.loads(output_of(command).splitlines()[-1])["examples_per_second"])


def run_halyard(options: argparse.Namespace, precision: str, workload: str) -> float:
    job = HERE / f"{workload}.json"
    overrides = [f"training.max_seconds={options.seconds}", f"training.precision={precision}"]
    if options.gpu:
        # The peer is one process with one worker's batch.
        batch = json.loads(job.read_text())["training"]["batch_size"] // 2
        overrides += ["topology.gpus_per_worker=1", "topology.workers=1", f"training.batch_size={batch}"]
    else:
        overrides += ["topology.gpus_per_worker=0"]
    with tempfile.TemporaryDirectory() as folder:
        output_of([str(options.halyard), "run", f"--job={job}", f"--job_dir={folder}", *overrides, *options.set])
        return float(json.loads((Path(folder) / "result.json").read_text())["examples_per_second"])


def run_torch_client(options: argparse.Namespace, workload: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        output = output_of([options.python, str(HERE / "torch_client.py"), workload, f"--peers={options.peers}",
                            f"--seconds={options.seconds}", f"--job-dir={folder}"])
    return float(json.loads(output.splitlines()[-1])["examples_per_second"])


def contest(options: argparse.Namespace) -> tuple[dict[str, Callable[[str], float]], dict[str, list[str]]]:
    """The contenders, and for each ratio the rivals of which the fastest is set against the first contender."""
    torch = partial(run_peer, options, "torch", "torch_peer.py")
    if options.gpu:
        return {
            "Halyard bfloat16": partial(run_halyard, options, "bfloat16"),
            "Halyard float32": partial(run_halyard, options, "float32"),
            "PyTorch's best": partial(torch, "--workers 1 --device cuda --bf16 --compile --graph"),
            "PyTorch eager": partial(torch, "--workers 1 --device cuda"),
        }, {"To the best": ["PyTorch's best"], "To eager": ["PyTorch eager"]}
    if options.torch:
        return {
            "halyard.torch": partial(run_torch_client, options),
            "DDP": partial(torch, "--workers 2"),
        }, {"To DDP": ["DDP"]}
    if options.bfloat16:
        return {
            "Halyard bfloat16": partial(run_halyard, options, "bfloat16"),
            "DDP bfloat16": partial(torch, "--workers 2 --bf16"),
            "One process bfloat16": partial(torch, "--workers 1 --bf16"),
        }, {"To DDP": ["DDP bfloat16"], "To one process": ["One process bfloat16"]}
    return {
        "Halyard": partial(run_halyard, options, "float32"),
        "TF ps": partial(run_peer, options, "tensorflow-cpu", "tf_peer.py", "--workers 2"),
        "DDP": partial(torch, "--workers 2"),
        "One process": partial(torch, "--workers 1"),
    }, {"To the faster distributed peer": ["TF ps", "DDP"], "To one process": ["One process"]}


def main() -> None:
    workloads = sorted(job.stem for job in HERE.glob("*.json"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=workloads, help=f"default: {' '.join(workloads)}")
    parser.add_argument("--peers", type=Path, required=True, help="the folder with tf_peer.py and torch_peer.py")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--gpu", action="store_true", help="compare on one GPU, with PyTorch alone")
    mode.add_argument("--bfloat16", action="store_true", help="compare in mixed precision on the CPU, with PyTorch")
    mode.add_argument("--torch", action="store_true", help="compare halyard.torch with DDP; --python must have both")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("--set", action="append", default=[], metavar="PATH=VALUE", help="an override for Halyard")
    parser.add_argument("--halyard", type=Path, help="the program; default: build it")
    parser.add_argument("--python", help="an interpreter that has the peers' packages; default: install them")
    parser.add_argument("--tf-python", help="another one for TensorFlow")
    options = parser.parse_args()
    if options.torch and not options.python:
        parser.error("--torch needs --python")
    if not options.halyard and not options.torch:
        subprocess.run([ROOT / "bazelw", "build", "//tools:halyard"], cwd=ROOT, check=True)
        options.halyard = ROOT / "bazel-bin/tools/halyard"

    contenders, ratios = contest(options)
    print("| Workload |", " | ".join([*contenders, *ratios]), "|")
    print("|---" * (1 + len(contenders) + len(ratios)) + "|")
    for workload in options.workloads:
        rates: dict[str, list[float]] = defaultdict(list)
        for _ in range(options.rounds):
            for name, run in contenders.items():
                rates[name].append(0 if (name, workload) in NOT_OFFERED else run(workload))
        median = {name: statistics.median(values) for name, values in rates.items()}
        own = next(iter(median.values()))
        cells = [f"{rate:,.0f}" if rate else "" for rate in median.values()]
        cells += [f"{own / max(median[name] for name in rivals):.2f}×" for rivals in ratios.values()]
        print(f"| {workload} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
