#!/usr/bin/env python3
"""Times each command but training on a usual input and on one ten times as large, with its peak memory."""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from harness import HERE, ROOT, halyard, print_head, print_row, read_json

ROWS, UNITS, TRIALS = 200_000, 2048, 50

# Seconds, and the peak bytes of the largest process.
Cost = tuple[float, float]


def timed(*words: object) -> Cost:
    start = time.monotonic()
    process = subprocess.Popen([halyard(), *map(str, words)], stdout=subprocess.DEVNULL)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode != 0:
        sys.exit(f"{process.args!r} failed")
    return time.monotonic() - start, usage.ru_maxrss * 1024


def table_commands(folder: Path, scale: int) -> Iterator[tuple[str, Cost]]:
    header, *rows = (ROOT / "examples/customers.csv").read_text().splitlines()
    table, job = folder / "table.csv", folder / "table"
    # A line at a time, since a child's peak starts from this process's.
    with table.open("w") as file:
        file.writelines(
            f"{line}\n" for line in itertools.chain([header], itertools.islice(itertools.cycle(rows), ROWS * scale))
        )
    spec = [f"--job={ROOT}/examples/table.json", f"data.train.csv.files={json.dumps([str(table)])}"]
    yield f"`check`, {ROWS:,} rows of CSV", timed("check", *spec)
    peak = timed("run", *spec, f"--job_dir={job}", "training.max_steps=1")[1]
    yield "launch to first step, on those", (read_json(job / "result.json")["seconds_to_first_step"], peak)
    yield "`predict`, on those", timed("predict", job, table, f"--out={folder}/predictions.csv")
    yield "`evaluate`, on those", timed("evaluate", job, table)


def checkpoint_commands(folder: Path, scale: int) -> Iterator[tuple[str, Cost]]:
    job = folder / "mlp"
    run = ["run", f"--job={HERE}/mlp.json", f"--job_dir={job}", f"model.layers.0.dense.units={UNITS * scale}"]
    yield "a run of mlp for one step, with its checkpoint of 70 MB", timed(*run, "training.max_steps=1")
    yield "restoring that, a step, and saving again", timed(*run, "training.max_steps=2")
    yield "`ckpt verify`", timed("ckpt", "verify", job)
    yield "`ckpt export` to safetensors", timed("ckpt", "export", job, f"--out={folder}/model.safetensors")
    yield "`ckpt export` to ONNX", timed("ckpt", "export", job, f"--out={folder}/model.onnx")


def study_commands(folder: Path, scale: int) -> Iterator[tuple[str, Cost]]:
    job = folder / "study"
    tune = {"max_trials": TRIALS * scale, "space": {"optimizer.learning_rate": {"uniform": {"min": 0.001, "max": 0.1}}}}
    yield (
        f"a study of {TRIALS} tiny models",
        timed("run", f"--job={ROOT}/examples/table.json", f"--job_dir={job}", f"tune={json.dumps(tune)}"),
    )
    yield "`report`, of that", timed("report", job)
    yield "`study show`", timed("study", "show", job)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    halyard()
    print_head("Usual input", "Seconds", "At 10×", "MiB", "At 10×")
    for commands in (table_commands, checkpoint_commands, study_commands):
        costs: dict[str, dict[int, list[Cost]]] = {}
        for scale in (1, 10) * options.rounds:
            with tempfile.TemporaryDirectory() as folder:
                for name, cost in commands(Path(folder), scale):
                    costs.setdefault(name, {}).setdefault(scale, []).append(cost)
        for name, by_scale in costs.items():
            seconds, peaks = zip(*(map(statistics.median, zip(*rounds)) for rounds in by_scale.values()))
            print_row(name, *(f"{each:.2f}" for each in seconds), *(f"{each / 2**20:,.0f}" for each in peaks))


if __name__ == "__main__":
    main()
