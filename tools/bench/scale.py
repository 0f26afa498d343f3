#!/usr/bin/env python3
"""Runs up to 64 workers and 8 ps as real processes over gRPC, with each worker's compute replaced by a timed wait.

It reports the share of the ideal rate, and the processor time that the chief and a ps take. From a ps's costs at two
model sizes it then models a cluster that this machine cannot hold.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from harness import built, halyard, print_head, print_row, read_json, records

PS = 8
MIB = 2**20
SMALL, LARGE = 1 * MIB, 16 * MIB


@dataclass
class Costs:
    efficiency: float
    # Seconds of processor time for each batch that a worker computes. The ps's is one ps's.
    chief: float
    ps: float


def processor_seconds(pid: int) -> float:
    # What clock_getcpuclockid returns, which Python lacks.
    return time.clock_gettime(~pid << 3 | 2)


def sample(job_dir: Path, chief: subprocess.Popen[bytes], after_step: float) -> tuple[float, float, float, float]:
    """Waits for a later line of the log. Returns its step and seconds, and the chief's and the mean ps's time."""
    while not (log := records(job_dir)) or log[-1]["step"] <= after_step:
        if chief.poll() is not None:
            sys.exit("the job ended too soon")
        time.sleep(0.02)
    ps = sum(processor_seconds(role["pid"]) for role in read_json(job_dir / "roles.json") if role["role"] == "ps")
    return log[-1]["step"], log[-1]["seconds"], processor_seconds(chief.pid), ps / PS


def measure(options: argparse.Namespace, mode: str, workers: int, model_bytes: int) -> Costs:
    roles = {"chief": ["localhost:0"], "ps": ["localhost:0"] * PS, "worker": ["localhost:0"] * workers}
    batches_per_step = workers if mode == "sync" else 1
    steps_per_round = workers // batches_per_step
    job = {
        "data": {"train": {"synthetic": {"examples": 1 << 20, "shape": [1], "classes": 1}}},
        "model": {"external": {"tensors": [{"name": "all", "shape": [model_bytes // 4]}]}},
        "optimizer": {"type": "sgd"},
        "training": {"mode": mode, "batch_size": batches_per_step, "epochs": 1},
        "topology": {"gpus_per_worker": 0, "min_shard_bytes": 1},
        "checkpoint": {"every_steps": 10**9},
    }
    program = json.dumps([str(built("tools/bench:waiting_program")), str(options.wait)])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "job.json").write_text(json.dumps(job))
        (folder / "cluster.json").write_text(json.dumps({"cluster": roles, "launch": "local", "transport": "grpc"}))
        command = [str(halyard()), "run", "--job=job.json", "--cluster=cluster.json", "--job_dir=out", "--insecure"]
        environment = {**os.environ, "HALYARD_PROGRAM": program}
        with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL) as chief:
            try:
                first = sample(folder / "out", chief, 2 * steps_per_round)
                last = sample(folder / "out", chief, first[0] + options.rounds * steps_per_round)
            finally:
                chief.kill()
    steps, seconds, chief_seconds, ps_seconds = (after - before for before, after in zip(first, last))
    batches = steps * batches_per_step
    return Costs(batches * options.wait / workers / seconds, chief_seconds / batches, ps_seconds / batches)


def print_model(small: Costs, large: Costs) -> None:
    workers, cores, link_bytes, model_bytes, compute = 1000, 32, 100e9 / 8, 100e6, 0.5
    per_byte = (large.ps - small.ps) / ((LARGE - SMALL) / PS)
    per_batch = max(0, small.ps - per_byte * SMALL / PS)
    print(f"\nA ps takes {per_batch * 1e6:.0f} µs for a batch, and {per_byte * 1e9:.2f} ns for each byte of its shard.")
    print(
        f"Modelled, not measured: {workers:,} async workers, {model_bytes / 1e6:.0f} MB of variables, "
        f"{compute} s of compute, ps of {cores} cores, 100 Gb/s links.\n"
    )
    print_head("ps", "Batches a second that workers offer", "ps links carry", "ps cores serve", "Efficiency")
    for ps in (8, 16, 32, 64):
        offered = workers / (compute + 2 * model_bytes / link_bytes)
        # A link carries pushes one way and pulls the other.
        limits = (offered, link_bytes * ps / model_bytes, cores / (per_batch + per_byte * model_bytes / ps))
        print_row(ps, *(f"{limit:,.0f}" for limit in limits), f"{min(limits) * compute / workers:.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wait", type=float, default=0.5, help="seconds of each batch's compute")
    parser.add_argument("--rounds", type=int, default=10, help="timed batches for each worker")
    options = parser.parse_args()
    print_head("Mode", "Workers", "Variables", "Efficiency", "Chief, µs a batch", "A ps, µs a batch")
    costs = {}
    for case in [*((mode, n, SMALL) for mode in ("sync", "async") for n in (4, 16, 64)), ("async", 4, LARGE)]:
        cost = costs[case] = measure(options, *case)
        print_row(
            *case[:2],
            f"{case[2] // MIB} MiB",
            f"{cost.efficiency:.0%}",
            f"{cost.chief * 1e6:,.0f}",
            f"{cost.ps * 1e6:,.0f}",
        )
    print_model(costs["async", 4, SMALL], costs["async", 4, LARGE])


if __name__ == "__main__":
    main()
