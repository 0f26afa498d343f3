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
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "halyard"

# name: (package, script, arguments)
PEERS = {
    "TF ps": ("tensorflow-cpu", "tf_peer.py", ["--workers", "2"]),
    "DDP": ("torch", "torch_peer.py", ["--workers", "2"]),
    "one process": ("torch", "torch_peer.py", ["--workers", "1"]),
}
DISTRIBUTED = ["TF ps", "DDP"]
NOT_OFFERED = [("TF ps", "lstm")]


def output_of(command: list[str]) -> str:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def python_with(package: str) -> Path:
    """The interpreter of an environment that holds `package`, made on first use."""
    folder = CACHE / f"peer-{package}"
    python = folder / "bin/python"
    if not (folder / ".complete").exists():
        print(f"installing {package} into {folder}", file=sys.stderr)
        output_of([sys.executable, "-m", "venv", str(folder)])
        output_of([str(python), "-m", "pip", "install", "numpy", package])
        (folder / ".complete").touch()
    return python


def run_peer(peers: Path, name: str, workload: str, seconds: float) -> float:
    package, script, arguments = PEERS[name]
    command = [str(python_with(package)), str(peers / script), workload, "--seconds", str(seconds), *arguments]
    return float(json.loads(output_of(command).splitlines()[-1])["examples_per_second"])


def run_halyard(halyard: Path, workload: str, seconds: float, overrides: list[str]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        output_of([str(halyard), "run", f"--job={HERE / workload}.json", f"--job_dir={folder}",
                   f"training.max_seconds={seconds}", *overrides])
        return float(json.loads((Path(folder) / "result.json").read_text())["examples_per_second"])


def main() -> None:
    workloads = sorted(job.stem for job in HERE.glob("*.json"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=workloads, help=f"default: {' '.join(workloads)}")
    parser.add_argument("--peers", type=Path, required=True, help="the folder with tf_peer.py and torch_peer.py")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("--set", action="append", default=[], metavar="PATH=VALUE", help="an override for Halyard")
    arguments = parser.parse_args()

    subprocess.run([ROOT / "bazelw", "build", "//tools:halyard"], cwd=ROOT, check=True)
    halyard = ROOT / "bazel-bin/tools/halyard"
    print("| Workload | Halyard |", " | ".join(PEERS), "| To the faster distributed peer | To one process |")
    print("|---" * (len(PEERS) + 4) + "|")
    for workload in arguments.workloads:
        rates: dict[str, list[float]] = defaultdict(list)
        for _ in range(arguments.rounds):
            rates["Halyard"].append(run_halyard(halyard, workload, arguments.seconds, arguments.set))
            for name in PEERS:
                runs = (name, workload) not in NOT_OFFERED
                rates[name].append(run_peer(arguments.peers, name, workload, arguments.seconds) if runs else 0)
        median = {name: statistics.median(values) for name, values in rates.items()}
        ratios = [median["Halyard"] / max(median[name] for name in rivals) for rivals in (DISTRIBUTED, ["one process"])]
        cells = [f"{rate:,.0f}" if rate else "" for rate in median.values()] + [f"{ratio:.2f}×" for ratio in ratios]
        print(f"| {workload} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
