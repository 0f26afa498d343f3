"""Two tables, one of which is read twice in a step, beside nn.Embedding from the same first rows."""

import copy
import json
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import TensorDataset

from halyard.torch import Embedding, Trainer

# Ids from all over int64, and their places among the plain embedding's rows.
IDS = torch.arange(-100, 100) * (2**63 // 101)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.users, self.items, self.out = Embedding(5, stddev=0.1), Embedding(5), nn.Linear(5, 1)

    def forward(self, user, item):
        return self.out(self.users(user[:, 0]) * self.items(item) + self.users(user[:, 1:]).sum(1)).squeeze(1)


torch.manual_seed(0)
users, items, clicks = torch.randint(190, (120, 3)), torch.randint(7, (120,)), torch.randint(2, (120,)).float()
model = Net()
# One table draws its rows as the job will, and the other starts from given ones.
model.users.origin = ("users.weight", 0)
model.items.load_state_dict({"ids": IDS, "weight": torch.randn(len(IDS), 5)}, strict=False)
alone = copy.deepcopy(model)
alone.users, alone.items = (
    nn.Embedding.from_pretrained(table(IDS), freeze=False, sparse=True) for table in (model.users, model.items)
)

trainer = Trainer(
    model,
    torch.optim.Adagrad(model.parameters(), 0.1, initial_accumulator_value=0.1),
    workers=2,
    ps=3,
    job_dir="out",
    overrides={"topology.table_memory_bytes": 65536},
)
for user, item, click in trainer.batches(TensorDataset(IDS[users], IDS[items], clicks), 30, epochs=3, shuffle=False):
    loss = F.binary_cross_entropy_with_logits(model(user, item), click)
    loss.backward()
    trainer.step(loss)

optimizer = torch.optim.Adagrad(alone.parameters(), 0.1, initial_accumulator_value=0.1)
for first in list(range(0, 120, 30)) * 3:
    optimizer.zero_grad()
    F.binary_cross_entropy_with_logits(
        alone(users[first : first + 30], items[first : first + 30]), clicks[first : first + 30]
    ).backward()
    optimizer.step()
with torch.no_grad():
    torch.save([model.users(IDS), model.items(IDS), model.out.weight], "halyard.pt")
    torch.save([alone.users.weight, alone.items.weight, alone.out.weight], "alone.pt")
Path("users.json").write_text(json.dumps(len(users.unique())))
