#!/usr/bin/env python3
"""Trains the acceptance jobs on a GPU with 1 and 2 workers, sync and async, and fails if one misses its accuracy."""

import argparse
import itertools
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import print_head, print_row, read_json, result_of

# A job's metric, and the least that it must reach in sync and in async mode.
TARGETS = {
    "mlp": ("val_accuracy", {"sync": 0.855, "async": 0.84}),
    "convnet": ("val_accuracy", {"sync": 0.785, "async": 0.785}),
    "census": ("val_auc", {"sync": 0.905, "async": 0.905}),
    "study": ("val_accuracy", {"sync": 0.865, "async": 0.865}),
}
TOPOLOGIES = [(1, "sync"), (2, "sync"), (1, "async"), (2, "async")]


def images_in(folder: Path, job: Path) -> list[str]:
    """Overrides that find the job's IDX files in `folder`."""
    data = read_json(job)["data"]
    return [
        f"data.{part}.idx.{field}={folder / Path(path).name}"
        for part in ("train", "validation")
        for field, path in data[part].get("idx", {}).items()
    ]


def train(options: argparse.Namespace, name: str, precision: str, workers: int, mode: str) -> float:
    job = options.jobs / f"{name}.json"
    overrides = [f"training.precision={precision}", f"topology.workers={workers}", f"training.mode={mode}"]
    result = result_of(job, *overrides, *images_in(options.fashion_mnist, job))
    if not result["device"].startswith("NVIDIA"):
        sys.exit(f"{name} ran on {result['device']}")
    return float(result["metrics"][TARGETS[name][0]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", type=Path, help="the folder with " + ", ".join(f"{name}.json" for name in TARGETS))
    parser.add_argument("--fashion-mnist", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    options = parser.parse_args()
    print_head("Job", "Precision", "Metric", *(f"{workers} {mode}" for workers, mode in TOPOLOGIES))
    missed = 0
    with ThreadPoolExecutor(len(TOPOLOGIES)) as pool:
        for (name, (metric, least)), precision in itertools.product(TARGETS.items(), ("float32", "bfloat16")):
            runs = [pool.submit(train, options, name, precision, *topology) for topology in TOPOLOGIES]
            values = [run.result() for run in runs]
            missed += sum(not value >= least[mode] for value, (_, mode) in zip(values, TOPOLOGIES))
            print_row(name, precision, metric, *(f"{value:.4f}" for value in values))
    if missed:
        sys.exit(f"{missed} runs missed their targets")


if __name__ == "__main__":
    main()
