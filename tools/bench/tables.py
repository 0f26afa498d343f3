#!/usr/bin/env python3
"""Trains ctr.json's model on a table ten times its ps's memory budget, beside the same run in memory.

The first steps create every row. The timed steps then draw Zipf ids among the newest rows, and one id in a hundred
from all others. Their last third is also timed alone, since the store is at first still merging what the fill wrote.
With --own-ids it runs ctr's own ids instead, on a tenth of the memory that their rows come to need.
"""

import argparse
import itertools
import json
import random
import subprocess
import tempfile
import time
from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from harness import HERE, halyard, read_json, records

COLUMNS, NUMBERS, BATCH, ROW_BYTES = 26, 13, 2048, 128
HOT_SHARE, COLD_SHARE, ZIPF = 0.01, 0.01, 1.1
MIB = 2**20


@dataclass
class Outcome:
    examples_per_second: float
    late_examples_per_second: float
    steps_per_second: float
    seconds: float
    peak_bytes: int
    use: dict[str, int]


def write_npy(path: Path, dtype: str, shape: tuple[int, ...], pieces: Iterable[bytes]) -> None:
    header = repr({"descr": dtype, "fortran_order": False, "shape": shape}).ljust(117) + "\n"
    with path.open("wb") as file:
        file.write(b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header.encode())
        file.writelines(pieces)


def write_data(folder: Path, fill_steps: int, timed_steps: int) -> list[str]:
    """Returns the overrides that train on it. An id is unique to its column, so one shared input holds them all."""
    draw = random.Random(0)
    ids_per_step, steps = BATCH * COLUMNS, fill_steps + timed_steps
    rows = fill_steps * ids_per_step
    hot = int(rows * HOT_SHARE) // COLUMNS
    weights = list(itertools.accumulate(rank**-ZIPF for rank in range(1, hot + 1)))
    ranks = draw.choices(range(hot), cum_weights=weights, k=64 * ids_per_step)
    pool = array("i", (rows - 1 - rank * COLUMNS - place % COLUMNS for place, rank in enumerate(ranks)))

    def ids_of(step: int) -> bytes:
        if step < fill_steps:
            return array("i", range(step * ids_per_step, (step + 1) * ids_per_step)).tobytes()
        first = draw.randrange(63 * BATCH) * COLUMNS
        ids = pool[first : first + ids_per_step]
        for place in draw.sample(range(ids_per_step), round(COLD_SHARE * ids_per_step)):
            ids[place] = draw.randrange(rows - hot * COLUMNS)
        return ids.tobytes()

    numbers = array("f", (draw.random() for _ in range(BATCH * NUMBERS))).tobytes()
    write_npy(folder / "ids.npy", "<i4", (steps * BATCH, COLUMNS), map(ids_of, range(steps)))
    write_npy(folder / "numbers.npy", "<f4", (steps * BATCH, NUMBERS), itertools.repeat(numbers, steps))
    labels = (bytes(draw.choices((0, 0, 0, 1), k=BATCH)) for _ in range(steps))
    write_npy(folder / "labels.npy", "|u1", (steps * BATCH,), labels)
    source = {
        "features": str(folder / "numbers.npy"),
        "labels": str(folder / "labels.npy"),
        "columns": [{"name": "ids", "files": str(folder / "ids.npy")}],
    }
    return [
        f"data.train={json.dumps({'npy': source})}",
        "data.shuffle=false",
        'data.inputs.ids={"name": "ids", "array": {"column": "ids", "id_count": %d}}' % rows,
    ]


def peak_of_ps(job: Path) -> int:
    try:
        pid = next(role["pid"] for role in read_json(job / "roles.json") if role["role"] == "ps")
        status = Path(f"/proc/{pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024
    except (OSError, StopIteration, IndexError):
        return 0


def train(job: Path, overrides: list[str], timed_from: int) -> Outcome:
    command = [
        str(halyard()),
        "run",
        f"--job={HERE / 'ctr.json'}",
        f"--job_dir={job}",
        "topology.ps=1",
        "topology.gpus_per_worker=0",
        "training.max_seconds=null",
        "training.epochs=1",
        "checkpoint.every_steps=1000000000",
        *overrides,
    ]
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, peak_of_ps(job))
            time.sleep(0.2)
    if process.returncode != 0:
        raise SystemExit(f"{' '.join(command)} failed")
    lines = records(job)
    last = lines[-1]

    def rate_from(step: float) -> float:
        first = next(line for line in lines if line["step"] >= step)
        return (last["step"] - first["step"]) / (last["seconds"] - first["seconds"])

    rate, late_rate = rate_from(timed_from), rate_from((timed_from + 2 * last["step"]) / 3)
    manifest = read_json(max(job.glob("checkpoints/*/manifest.json")))
    use = {name: int(value) for name, value in manifest["table_use"][0].items()}
    return Outcome(rate * BATCH, late_rate * BATCH, rate, read_json(job / "result.json")["seconds"], peak, use)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=float, default=52e6)
    parser.add_argument("--timed-steps", type=int, default=3600)
    parser.add_argument("--own-ids", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if options.own_ids:
            first_steps = options.timed_steps
            overrides = [f"data.train.synthetic.examples={2 * first_steps * BATCH}"]
        else:
            first_steps = int(options.rows / BATCH / COLUMNS)
            overrides = write_data(folder, first_steps, options.timed_steps)
        room = int(3 * ROW_BYTES * options.rows)
        whole = train(folder / "whole", [*overrides, f"topology.table_memory_bytes={room}"], first_steps)
        rows = whole.use["rows_in_memory"]
        if whole.use["misses"] > 0:
            raise SystemExit("the table has more rows than --rows")
        print(
            f"{rows:,} rows in memory: {whole.examples_per_second:,.0f} examples/s, {whole.seconds:.0f} s in all; "
            f"{whole.use['memory_bytes'] / rows - ROW_BYTES:.1f} bytes a row beyond its {ROW_BYTES}; "
            f"ps peak {whole.peak_bytes / MIB:,.0f} MiB",
            flush=True,
        )
        budget = rows * ROW_BYTES // 10
        tenth = train(folder / "tenth", [*overrides, f"topology.table_memory_bytes={budget}"], first_steps)
        print(
            f"budget {budget / MIB:,.0f} MiB: {tenth.examples_per_second:,.0f} examples/s "
            f"({tenth.examples_per_second / whole.examples_per_second:.0%}), and in the last third "
            f"{tenth.late_examples_per_second:,.0f} of {whole.late_examples_per_second:,.0f} "
            f"({tenth.late_examples_per_second / whole.late_examples_per_second:.0%}); {tenth.seconds:.0f} s in all; "
            f"ps peak {tenth.peak_bytes / MIB:,.0f} MiB ({tenth.peak_bytes / budget:.2f} of the budget)"
        )
        # While the table fills, every id is new. Some of those are looked for on disk too, but never found.
        kind, steps = ("misses", 2 * first_steps) if options.own_ids else ("rows_from_disk", options.timed_steps)
        misses = tenth.use[kind] / steps
        print(
            f"{misses:,.0f} misses a step: {misses / BATCH / COLUMNS:.2%} of the ids, "
            f"{misses * tenth.steps_per_second:,.0f} a second; {tenth.use}",
            flush=True,
        )
        subprocess.run([halyard(), "ckpt", "diff", folder / "whole", folder / "tenth"], check=True)


if __name__ == "__main__":
    main()
