#!/usr/bin/env python3
"""Runs the CPU benchmarks of docs/performance.md in turn, beside the peers, and prints their tables.

It takes about two hours on two cores. The network's parts need root.
"""

import argparse
import shlex
import subprocess
import sys
from pathlib import Path

from harness import HERE, add_python_options


def parts_of(options: argparse.Namespace) -> dict[str, list[str]]:
    """Each part's script and arguments."""
    given = {"python": options.python, "tf-python": options.tf_python}
    pythons = [f"--{flag}={path}" for flag, path in given.items() if path]
    rounds, peers = f"--rounds={options.rounds}", f"--peers={options.peers}"
    workloads = ["compare.py", peers, rounds, "--seconds=5", *pythons]
    shapes = ["compare.py", "--shapes", rounds, "--seconds=1", *pythons]
    return {
        "float32": [*workloads, "--async"],
        "bfloat16": [*workloads, "--async", "--bfloat16"],
        "shapes": shapes,
        "shapes-bfloat16": [*shapes, "--bfloat16"],
        "shapes-avx2": [*shapes, "--avx2"],
        "torch": [*workloads, "--torch"],
        "network": ["network.py", peers, rounds, *pythons],
        "bandwidth": ["bandwidth.py"],
        "wire": ["wire_accuracy.py"],
        "tuning": ["time_to_tuned.py", str(options.study), *pythons],
        "scale": ["scale.py"],
        "tables": ["tables.py"],
        "own-ids": ["tables.py", "--own-ids", "--timed-steps=200"],
        "commands": ["commands.py", rounds],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="default: all that this processor can run")
    parser.add_argument("--peers", type=Path, required=True, help="the folder with tf_peer.py and torch_peer.py")
    parser.add_argument("--study", type=Path, required=True, help="the job for time_to_tuned.py")
    parser.add_argument("--rounds", type=int, default=3)
    add_python_options(parser)
    options = parser.parse_args()
    parts = parts_of(options)
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part {min(unknown)}; there are {', '.join(parts)}")
    has_bfloat16 = "avx512_bf16" in Path("/proc/cpuinfo").read_text()
    failed = []
    for name in options.parts or parts:
        script, *arguments = parts[name]
        print(f"\n## {name}: {shlex.join(parts[name])}\n", flush=True)
        if "--bfloat16" in arguments and not has_bfloat16:
            print("Skipped: this processor has no bfloat16.")
        elif subprocess.run([sys.executable, HERE / script, *arguments], check=False).returncode != 0:
            failed.append(name)
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
