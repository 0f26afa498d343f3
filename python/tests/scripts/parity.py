"""Trains each case alone and on two workers, one loop after another."""

import sys

import torch
import torch.nn.functional as F
from torch import nn, optim
from torch.optim import lr_scheduler
from torch.utils.data import TensorDataset

from halyard.torch import Trainer

STEPS, BATCH, EXAMPLES = 20, 16, 75


class Net(nn.Module):
    """With channels last, tied, frozen and idle parameters, and more than one shard's worth of them."""

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 4, 2).to(memory_format=torch.channels_last)
        self.wide, self.frozen, self.idle = nn.Linear(36, 300), nn.Linear(300, 300), nn.Linear(2, 2)
        self.first, self.second, self.out = nn.Linear(300, 300), nn.Linear(300, 300), nn.Linear(300, 3)
        self.second.weight = self.first.weight
        self.frozen.requires_grad_(False)
        self.register_buffer("mask", torch.tensor([True, True, False]))

    def forward(self, x):
        x = self.wide(self.conv(x).flatten(1).tanh())
        return self.out(self.second(self.first(self.frozen(x)).tanh())) * self.mask


def groups(model):
    rest = [parameter for name, parameter in model.named_parameters() if not name.startswith("out")]
    return [{"params": rest}, {"params": model.out.parameters(), "lr": 0.003, "weight_decay": 0}]


def cosine(optimizer):
    return lr_scheduler.CosineAnnealingLR(optimizer, STEPS)


# The optimizer, the scheduler, and the Trainer's arguments.
CASES = {
    "momentum": (lambda p: optim.SGD(p, 0.05, momentum=0.9, dampening=0.2, weight_decay=0.01), cosine, {}),
    "adamw": (lambda p: optim.AdamW(p, 0.002, eps=1e-5, weight_decay=0.1), cosine, {"max_grad_norm": 0.3}),
    "sgd": (
        lambda p: optim.SGD(p, 0.001, maximize=True),
        lambda o: lr_scheduler.StepLR(o, 1, 0.5),
        {"scheduler_interval": "epoch"},
    ),
    "nesterov": (
        lambda p: optim.SGD(p, 0.01, momentum=0.9, nesterov=True),
        lambda o: lr_scheduler.OneCycleLR(o, 0.05, total_steps=STEPS + 1),
        {},
    ),
    "amsgrad": (lambda p: optim.Adam(p, 0.001, (0.8, 0.9), 1e-5, weight_decay=0.01, amsgrad=True), cosine, {}),
    "adagrad": (lambda p: optim.Adagrad(p, 0.01, 0.1, 0.01, initial_accumulator_value=0.001, eps=1e-3), None, {}),
    "rmsprop": (lambda p: optim.RMSprop(p, 0.001, eps=1e-3, momentum=0.5), cosine, {}),
    "centered": (lambda p: optim.RMSprop(p, 0.001, 0.9, 1e-2, centered=True), None, {}),
    "adadelta": (lambda p: optim.Adadelta(p, 1.0, 0.8, weight_decay=0.01), None, {}),
    "doubles": (lambda p: optim.SGD(p, 0.05), None, {}),
}


def set_up(case):
    torch.manual_seed(0)
    dtype = torch.float64 if case == "doubles" else torch.float32
    data = TensorDataset(torch.randn(EXAMPLES, 3, 4, 4, dtype=dtype), torch.randint(2, (EXAMPLES,)))
    model = Net().to(dtype)
    optimizer = CASES[case][0](groups(model))
    return data, model, optimizer, CASES[case][1] and CASES[case][1](optimizer)


def train_alone(case):
    data, model, optimizer, scheduler = set_up(case)
    arguments = CASES[case][2]
    for step in range(STEPS):
        first = step % 5 * BATCH
        x, y = data[first : first + BATCH]
        optimizer.zero_grad(set_to_none=True)
        F.cross_entropy(model(x), y).backward()
        nn.utils.clip_grad_norm_(model.parameters(), arguments.get("max_grad_norm", 1e9))
        optimizer.step()
        if scheduler and (step % 5 == 4 or "scheduler_interval" not in arguments):
            scheduler.step()
    return model


trained = {}
for name in sys.argv[1:]:
    dataset, net, rule, schedule = set_up(name)
    trainer = Trainer(net, rule, schedule, workers=2, ps=2, job_dir=name, **CASES[name][2])
    for inputs, labels in trainer.batches(dataset, BATCH, steps=STEPS, shuffle=False):
        rule.zero_grad()
        loss = F.cross_entropy(net(inputs), labels)
        loss.backward()
        # What a loop has left over from before does no harm.
        rule.step()
        if schedule:
            schedule.step()
        trainer.step(loss)
    trained[name] = net
for name, net in trained.items():
    torch.save(net.state_dict(), f"{name}.halyard.pt")
    torch.save(train_alone(name).state_dict(), f"{name}.alone.pt")
