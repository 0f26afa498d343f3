"""A loop with the mistake that its argument names."""

import os
import sys

import torch
from torch.utils.data import TensorDataset

from halyard.torch import Trainer

mistake = sys.argv[1]
torch.manual_seed(os.getpid() if mistake == "draws" else 0)
model = torch.nn.Linear(2, 1)
trainer = Trainer(
    model, (torch.optim.LBFGS if mistake == "lbfgs" else torch.optim.SGD)(model.parameters(), 0.1), workers=1
)
for (x,) in trainer.batches(TensorDataset(torch.randn(10, 2)), 5, epochs=2):
    loss = (
        model(x).square().mean() * {"raises": lambda: 1 / 0, "diverges": lambda: float("inf")}.get(mistake, lambda: 1)()
    )
    loss.backward()
    if mistake == "breaks":
        break
    if mistake == "writes":
        model.weight.data.clamp_(-1, 1)
    if mistake != "forgets":
        trainer.step(loss)
