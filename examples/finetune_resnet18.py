"""Fine-tunes a pretrained ResNet-18 on a part of Fashion-MNIST. It needs `pip install timm`.

Run it as it is, or tune it with `halyard run --job=examples/finetune_study.json`.
"""

import gzip
from pathlib import Path

import numpy
import timm
import torch
import torch.nn.functional as F
from torch.utils.data import TensorDataset

import halyard
from halyard.torch import Trainer

DATA = Path("/usr/share/datasets/fashion-mnist")
EPOCHS, BATCH, TRAINING, HELD_OUT = 2, 64, 2048, 1000


def read(part: str, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    def values(name: str, header: int, size: int) -> torch.Tensor:
        with gzip.open(DATA / f"{part}-{name}-ubyte.gz") as file:
            return torch.tensor(numpy.frombuffer(file.read(header + count * size), numpy.uint8, offset=header))

    images = values("images-idx3", 16, 28 * 28).view(count, 1, 28, 28) / 127.5 - 1
    return F.interpolate(images, size=64, mode="bilinear"), values("labels-idx1", 8, 1).long()


trial = halyard.current_trial()
settings = {"rate": 0.001, "head_rate": 0.01, **(trial.parameters if trial else {})}
model = timm.create_model("resnet18.a1_in1k", pretrained=True, in_chans=1, num_classes=10)
body = [parameter for name, parameter in model.named_parameters() if not name.startswith("fc.")]
optimizer = torch.optim.AdamW(
    [{"params": body}, {"params": model.fc.parameters(), "lr": settings["head_rate"]}], settings["rate"]
)
scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS * TRAINING // BATCH)

trainer = Trainer(model, optimizer, scheduler)
for x, y in trainer.batches(TensorDataset(*read("train", TRAINING)), BATCH, epochs=EPOCHS):
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    trainer.step(loss)

x, y = read("t10k", HELD_OUT)
with torch.no_grad():
    accuracy = (model.eval()(x).argmax(1) == y).float().mean().item()
print(f"accuracy {accuracy:.3f}")
if trial:
    trial.report(val_accuracy=accuracy)
