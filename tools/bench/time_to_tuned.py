#!/usr/bin/env python3
"""Times a study from launch to a validation loss, beside Optuna with PyTorch and KerasTuner on the same space.

For each seed the loss is the highest of the studies' best ones, so all reach it. KerasTuner is stopped once it has.
"""

import argparse
import contextlib
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import HERE, add_python_options, halyard, print_head, print_row, tf_python, torch_python

# Seconds since launch, and a validation loss.
Curve = list[tuple[float, float]]


def run_halyard(job: Path, seed: int, folder: str, *overrides: str) -> Curve:
    """Only a rung's result counts, where the peers report each epoch."""
    curve: Curve = []
    log, start = Path(folder, "study.jsonl"), time.monotonic()
    command = [
        str(halyard()),
        "run",
        f"--job={job}",
        f"--job_dir={folder}",
        f"training.seed={seed}",
        "topology.gpus_per_worker=0",
        *overrides,
    ]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as chief:
        while chief.returncode is None:
            time.sleep(0.1)
            chief.poll()
            events = map(json.loads, log.read_text().split("\n")[:-1] if log.exists() else [])
            results = [event["result"] for event in events if event["event"] == "result"]
            losses = [result["metrics"]["val_loss"] for result in results if result["status"] == "done"]
            curve += [(time.monotonic() - start, loss) for loss in losses[len(curve) :]]
    if chief.returncode != 0:
        sys.exit(f"{' '.join(command)} failed")
    return curve


def run_peer(python: str, script: str, job: Path, seed: int, folder: str, enough: float = 0) -> Curve:
    curve: Curve = []
    start = time.monotonic()
    with subprocess.Popen(
        [python, HERE / "tuning" / script, job, str(seed)],
        cwd=folder,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as peer:
        try:
            for line in peer.stdout or []:
                if line.startswith("val_loss "):
                    curve.append((time.monotonic() - start, float(line.split()[1])))
                    if curve[-1][1] <= enough:
                        return curve
            return curve if peer.wait() == 0 else sys.exit(f"{script} failed")
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(peer.pid, signal.SIGKILL)


def reached(curves: list[Curve]) -> float:
    return max(min(loss for _, loss in curve) for curve in curves)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", type=Path, help="a study of fashion_mlp.json's model, as tuning/job_file.py reads it")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(1, 6))
    add_python_options(parser)
    options = parser.parse_args()
    job = options.job.resolve()
    halyard()
    print_head("Seed", "Loss", "Halyard", "Halyard, ASHA", "Optuna", "KerasTuner", "Whole: Halyard", "ASHA", "Optuna")
    rows = []
    for seed in options.seeds:
        with tempfile.TemporaryDirectory() as folder:
            whole = [
                run_halyard(job, seed, f"{folder}/own"),
                run_halyard(job, seed, f"{folder}/asha", "tune.scheduler=null"),
                run_peer(torch_python(options), "optuna_study.py", job, seed, folder),
            ]
            curves = [*whole, run_peer(tf_python(options), "kerastuner_study.py", job, seed, folder, reached(whole))]
        target = reached(curves)
        rows.append([next(seconds for seconds, loss in curve if loss <= target) for curve in curves])
        rows[-1] += [curve[-1][0] for curve in whole]
        print_row(seed, f"{target:.3f}", *(f"{seconds:.1f} s" for seconds in rows[-1]))
    print_row("Mean", "", *(f"{statistics.mean(column):.1f} s" for column in zip(*rows)))


if __name__ == "__main__":
    main()
