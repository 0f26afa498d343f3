"""Fits a line, as a study's trial."""

import torch
from torch.utils.data import TensorDataset

import halyard
from halyard.torch import Trainer

trial = halyard.current_trial()
x = torch.linspace(-1, 1, 64)[:, None]
model = torch.nn.Linear(1, 1)
trainer = Trainer(model, torch.optim.SGD(model.parameters(), trial["rate"], momentum=0.7))
for inputs, labels in trainer.batches(TensorDataset(x, 2 * x + 1), 8, epochs=100):
    loss = (model(inputs) - labels).square().mean()
    loss.backward()
    trainer.step(loss)
trial.report(val_loss=(model(x) - 2 * x - 1).square().mean().item(), steps=trainer.global_step)
