"""A loop with dropout, statistics, a table, a scheduler and random augmentation, for tests to disturb."""

import json
import os
import random
import sys
from pathlib import Path

import torch
from torch import nn

from halyard.torch import Embedding, Trainer

job_dir, steps, mode, transport = sys.argv[1:]
EXAMPLES = 64


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.norm, self.out = Embedding(4), nn.BatchNorm1d(4), nn.Linear(4, 1)
        self.counts = nn.Parameter(torch.zeros(EXAMPLES))

    def forward(self, index, noise):
        return self.out(nn.functional.dropout(self.norm(self.table(index) + noise[:, None].float()), 0.2))


class Noisy:
    def __len__(self):
        return EXAMPLES

    def __getitem__(self, index):
        return index, random.random()


torch.manual_seed(0)
model = Net()
optimizer = torch.optim.SGD(
    [
        {"params": [model.counts], "lr": 1, "momentum": 0},
        {"params": [p for p in model.parameters() if p is not model.counts]},
    ],
    0.01,
    momentum=0.5,
)
scheduler = torch.optim.lr_scheduler.MultiplicativeLR(optimizer, [lambda _: 1, lambda _: 0.9999])
cluster = None
if transport != "launcher":
    roles = {"chief": ["localhost:0"], "ps": ["localhost:0"] * 2, "worker": ["localhost:0"] * 2}
    cluster = Path(f"cluster-{os.getpid()}.json")
    cluster.write_text(json.dumps({"cluster": roles, "launch": "local", "transport": transport}))
trainer = Trainer(
    model,
    optimizer,
    scheduler,
    mode=mode,
    job_dir=job_dir,
    cluster=cluster,
    overrides={"checkpoint.every_steps": 300, "topology.threads_per_replica": 1},
)
Path("programs").mkdir(exist_ok=True)
for indices, noises in trainer.batches(Noisy(), 8, steps=int(steps)):
    Path("programs", str(os.getpid())).touch()
    loss = (model(indices, noises) - 1).square().mean() + 8 * model.counts[indices].mean()
    loss.backward()
    trainer.step(loss)
print("after the loop")
