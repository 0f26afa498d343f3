#!/usr/bin/env python3
"""Times PyTorch on job files, in one process or as two of DistributedDataParallel.

Importing PyTorch takes seconds, so one start serves many runs. Each line of standard input asks for one, as in
{"job": "shapes/gru.json", "ddp": true, "bfloat16": false, "seconds": 2}, and gets a line with its examples a second.
Either way an update has the job's whole batch, and all cores are in use.
"""

import itertools
import json
import math
import os
import sys
import tempfile
import time
from pathlib import Path

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch_model import build_model, build_optimizer, random_batch

RANKS = 2


def examples_per_second(job: str, ddp: bool, bfloat16: bool, seconds: float) -> float:
    spec = json.loads(Path(job).read_text())
    workers = RANKS if ddp else 1
    torch.set_num_threads(max(1, len(os.sched_getaffinity(0)) // workers))
    batch_size = spec["training"]["batch_size"]
    # As many examples as Halyard trains on, so that neither finds more of them in the caches.
    count = spec["data"]["train"]["synthetic"]["examples"] // batch_size
    batches = itertools.cycle([random_batch(spec, batch_size // workers) for _ in range(count)])
    model = build_model(spec)
    optimizer = build_optimizer(spec, model.parameters())
    if ddp:
        model = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)

    def seconds_per_step(steps: int) -> float:
        start = time.perf_counter()
        for x, labels in itertools.islice(batches, steps):
            optimizer.zero_grad()
            with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
                loss = F.cross_entropy(model(x), labels)
            loss.backward()
            optimizer.step()
        return (time.perf_counter() - start) / steps

    # The first steps compile kernels, and DDP arranges its buckets.
    seconds_per_step(2)
    steps = torch.tensor(math.ceil(seconds / seconds_per_step(2)))
    if ddp:
        dist.broadcast(steps, 0)
    return batch_size / seconds_per_step(int(steps))


def serve(rank: int, store: Path) -> None:
    # Before OpenMP starts its threads, which inherit the mode.
    torch.set_flush_denormal(True)
    dist.init_process_group("gloo", store.as_uri(), rank=rank, world_size=RANKS)
    while True:
        lines = [sys.stdin.readline() if rank == 0 else ""]
        dist.broadcast_object_list(lines)
        if not lines[0]:
            break
        request = json.loads(lines[0])
        if rank == 0:
            print(examples_per_second(**request), flush=True)
        elif request["ddp"]:
            examples_per_second(**request)
    dist.destroy_process_group()


def main() -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder) / "store"
        others = [torch.multiprocessing.get_context("fork").Process(target=serve, args=(rank, store), daemon=True)
                  for rank in range(1, RANKS)]
        for other in others:
            other.start()
        serve(0, store)
        for other in others:
            other.join()


if __name__ == "__main__":
    main()
