#!/usr/bin/env python3
"""Trains one of torch_peer.py's own models through halyard.torch, and prints its rate as that script does."""

import argparse
import sys
from pathlib import Path

import torch
import torch.nn.functional as F
from torch.utils.data import TensorDataset

from halyard.torch import Embedding, Trainer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("workload")
parser.add_argument("--peers", type=Path, required=True)
parser.add_argument("--seconds", type=float, default=8)
parser.add_argument("--job-dir", type=Path, required=True)
options = parser.parse_args()
sys.path.insert(0, str(options.peers))

import torch_peer  # noqa: E402
import workloads  # noqa: E402

WORKERS = 2
batch, rule = workloads.WORKLOADS[options.workload]
data = [torch.from_numpy(array).flatten(0, 1) for array in workloads.batches(options.workload, 64 * WORKERS, 0)]
clicks = options.workload == "ctr"
if clicks:
    # Spares the model a table that it is about to lose.
    workloads.CTR_IDS_PER_FIELD = 1
model = torch_peer.MODELS[options.workload]().to(memory_format=torch.channels_last)
if clicks:
    model.table = Embedding(workloads.CTR_DIM, stddev=0.03)

trainer = Trainer(
    model,
    torch_peer.make_optimizer(rule, model.parameters(), False),
    workers=WORKERS,
    ps=2,
    job_dir=options.job_dir,
    load_weights=False,
    quiet=True,
)
for *inputs, labels in trainer.batches(TensorDataset(*data), WORKERS * batch, seconds=options.seconds):
    if inputs[0].dim() == 4:
        inputs[0] = inputs[0].permute(0, 3, 1, 2)
    loss = (
        F.binary_cross_entropy_with_logits(model(*inputs), labels)
        if clicks
        else F.cross_entropy(model(*inputs), labels)
    )
    loss.backward()
    trainer.step(loss)
assert trainer.result is not None
# As the peer does, it leaves out the first steps, in which PyTorch compiles its kernels, and the making of the table.
first, *_, last = (line for line in trainer.result.history if line["epoch"] >= 1 or not clicks)
workloads.report(
    "halyard.torch",
    options.workload,
    (last["step"] - first["step"]) * WORKERS * batch,
    last["seconds"] - first["seconds"],
)
