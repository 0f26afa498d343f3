#!/usr/bin/env python3
"""Trains jobs with each training.wire_precision on the same seeds, and compares their validation metrics."""

import argparse
import statistics
from pathlib import Path

from harness import ROOT, print_head, print_row, result_of

METRICS = ("val_loss", "val_accuracy")


def metrics_of(job: Path, seed: int, wire: str) -> dict[str, float]:
    overrides = [f"training.seed={seed}", f"training.wire_precision={wire}", "topology.gpus_per_worker=0"]
    return dict(result_of(job, *overrides)["metrics"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", type=Path, default=[ROOT / "examples/fashion_mlp.json"])
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    if options.seeds < 2:
        parser.error("a standard error needs two seeds")
    print_head("Job", "Metric", "float32", "bfloat16", "Difference, ± its standard error")
    for job in options.jobs:
        seeds = range(1, options.seeds + 1)
        runs = [[metrics_of(job, seed, wire) for seed in seeds] for wire in ("float32", "bfloat16")]
        for metric in METRICS:
            exact, rounded = ([run[metric] for run in of_wire] for of_wire in runs)
            changes = [after - before for before, after in zip(exact, rounded)]
            error = statistics.stdev(changes) / len(changes) ** 0.5
            means = (f"{statistics.mean(values):.4f}" for values in (exact, rounded))
            print_row(job.stem, f"`{metric}`", *means, f"{statistics.mean(changes):+.4f} ± {error:.4f}")


if __name__ == "__main__":
    main()
