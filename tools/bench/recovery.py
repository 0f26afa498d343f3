#!/usr/bin/env python3
"""Measures what a failure costs: runs a job on a local cluster, undisturbed and with one role killed or frozen.

A cost is the run's own `seconds` beyond those of the undisturbed run of the same round. The table has medians.
"""

import argparse
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import ROOT, halyard, print_head, print_row, read_json, records

FAULTS = [("worker", signal.SIGKILL), ("ps", signal.SIGKILL), ("worker", signal.SIGSTOP), ("ps", signal.SIGSTOP)]


def run(options: argparse.Namespace, folder: Path, fault: tuple[str, signal.Signals] | None) -> dict[str, float]:
    """The run's seconds and, after a fault, how long it took to notice and how long to replay the lost steps."""
    command = [str(halyard()), "run", f"--job={options.job}", f"--job_dir={folder}", *options.overrides]
    figures = {"noticed": 0.0, "replay": 0.0}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as chief:
        if fault:
            while not (log := records(folder)) or log[-1]["seconds"] < options.after:
                if chief.poll() is not None:
                    sys.exit("the job ended before the fault; give it more epochs")
                time.sleep(0.005)
            roles = read_json(folder / "roles.json")
            os.kill(next(role["pid"] for role in roles if role["role"] == fault[0]), fault[1])
            struck = time.monotonic()
            news = next((line for line in chief.stderr or [] if line.startswith("lost")), "")
            if not news:
                sys.exit("the job ended before it noticed the fault; give it more epochs")
            figures["noticed"] = time.monotonic() - struck
            if "recovering" in news:
                saved = int(news.split()[-1]) if "checkpoint" in news else 0
                figures["replay"] = log[-1]["seconds"] * (1 - saved / log[-1]["step"])
        if chief.wait() != 0:
            sys.exit(f"{' '.join(command)} failed")
    return figures | {"seconds": read_json(folder / "result.json")["seconds"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--job", default=str(ROOT / "examples/fashion_mlp.json"))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--after", type=float, default=0.5, help="seconds of training before the fault")
    parser.add_argument("overrides", nargs="*", help="path=value")
    options = parser.parse_args()
    rounds: list[list[dict[str, float]]] = []
    for _ in range(options.rounds):
        with tempfile.TemporaryDirectory() as scratch:
            calm = run(options, Path(scratch, "calm"), None)["seconds"]
            rounds.append([])
            for index, fault in enumerate(FAULTS):
                figures = run(options, Path(scratch, str(index)), fault)
                rounds[-1].append(figures | {"cost": figures["seconds"] - calm})
                subprocess.run([str(halyard()), "ckpt", "diff", f"{scratch}/calm", f"{scratch}/{index}"],
                               check=True, stdout=subprocess.DEVNULL)
    print_head("Fault", "Noticed after", "Cost", "Of which replay")
    for index, (role, how) in enumerate(FAULTS):
        cells = [statistics.median(each[index][name] for each in rounds) for name in ("noticed", "cost", "replay")]
        print_row(f"{how.name} to a {role}", *(f"{cell:.2f} s" for cell in cells))


if __name__ == "__main__":
    main()
