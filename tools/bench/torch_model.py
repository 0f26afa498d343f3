"""Builds a job file's model, optimizer and random data in PyTorch. What it cannot build the same way, it refuses."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Json = dict[str, Any]

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "linear": nn.Identity,
    "relu": lambda: nn.ReLU(inplace=True),
    "gelu": nn.GELU,
    "silu": nn.SiLU,
}


class Residual(nn.Module):
    def __init__(self, body: nn.Module):
        super().__init__()
        self.body = body

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x) + x


class SelfAttention(nn.Module):
    def __init__(self, width: int, heads: int, key_dim: int, causal: bool):
        super().__init__()
        self.heads, self.causal = heads, causal
        self.into_heads, self.out = nn.Linear(width, 3 * heads * key_dim), nn.Linear(heads * key_dim, width)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.into_heads(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(query, key, value, is_causal=self.causal)
        return self.out(mixed.transpose(1, 2).flatten(2))


class Recurrent(nn.Module):
    def __init__(self, cell: nn.RNNBase, sequences: bool):
        super().__init__()
        self.cell, self.sequences = cell, sequences

    def forward(self, x: Tensor) -> Tensor:
        states = self.cell(x)[0]
        return states if self.sequences else states[:, -1]


class AverageSteps(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.mean(1)


class Flatten(nn.Module):
    """In the order of memory, so that it copies nothing."""

    def forward(self, x: Tensor) -> Tensor:
        return (x.permute(0, 2, 3, 1) if x.dim() == 4 else x).flatten(1)


class Layers:
    """A method for each kind of layer, with the job file's arguments. `x` is a sample of the layer's input."""

    def __init__(self, x: Tensor, table_rows: int):
        self.x, self.table_rows = x, table_rows

    def chain(self, layers: list[Json]) -> nn.Module:
        modules = []
        for layer in layers:
            [(kind, arguments)] = layer.items()
            x = self.x
            modules.append(getattr(self, kind)(**arguments))
            self.x = modules[-1](x).detach()
        return nn.Sequential(*modules)

    def repeat(self, count: int, layers: list[Json]) -> nn.Module:
        return self.chain(layers * count)

    def residual(self, layers: list[Json], activation: str = "linear") -> nn.Module:
        return nn.Sequential(Residual(self.chain(layers)), ACTIVATIONS[activation]())

    def dense(self, units: int, activation: str = "linear") -> nn.Module:
        return nn.Sequential(nn.Linear(self.x.shape[-1], units), ACTIVATIONS[activation]())

    def conv2d(
        self,
        filters: int,
        kernel_size: int,
        strides: int = 1,
        padding: str = "valid",
        groups: int = 1,
        use_bias: bool = True,
        activation: str = "linear",
    ) -> nn.Module:
        # With a stride, Keras may pad the sides unevenly. The sizes and the work are the same.
        border = {"valid": 0, "same": kernel_size // 2}[padding]
        conv = nn.Conv2d(self.x.shape[1], filters, kernel_size, strides, border, groups=groups, bias=use_bias)
        return nn.Sequential(conv, ACTIVATIONS[activation]())

    def max_pooling2d(self, pool_size: int = 2) -> nn.Module:
        return nn.MaxPool2d(pool_size)

    def global_average_pooling2d(self) -> nn.Module:
        return nn.Sequential(nn.AdaptiveAvgPool2d(1), Flatten())

    def global_average_pooling1d(self) -> nn.Module:
        return AverageSteps()

    def batch_normalization(self) -> nn.Module:
        return nn.BatchNorm2d(self.x.shape[1])

    def layer_normalization(self) -> nn.Module:
        return nn.LayerNorm(self.x.shape[-1])

    def dropout(self, rate: float) -> nn.Module:
        return nn.Dropout(rate)

    def relu(self) -> nn.Module:
        return ACTIVATIONS["relu"]()

    def flatten(self) -> nn.Module:
        return Flatten()

    def embedding(self, output_dim: int) -> nn.Module:
        return nn.Embedding(self.table_rows, output_dim)

    def lstm(self, units: int, return_sequences: bool = False) -> nn.Module:
        return Recurrent(nn.LSTM(self.x.shape[-1], units, batch_first=True), return_sequences)

    def gru(self, units: int, return_sequences: bool = False) -> nn.Module:
        return Recurrent(nn.GRU(self.x.shape[-1], units, batch_first=True), return_sequences)

    def multi_head_attention(self, num_heads: int, key_dim: int, use_causal_mask: bool = False) -> nn.Module:
        return SelfAttention(self.x.shape[-1], num_heads, key_dim, use_causal_mask)


def table_rows(job: Json) -> int:
    """0 unless the model reads ids. Each column has its own range of them."""
    ids = job["data"]["train"]["synthetic"].get("ids")
    return ids["columns"] * ids["count"] if ids else 0


def random_batch(job: Json, rows: int) -> tuple[Tensor, Tensor]:
    source = job["data"]["train"]["synthetic"]
    labels = torch.randint(source["classes"], (rows,))
    if table_rows(job):
        return torch.randint(table_rows(job), (rows, source["ids"]["columns"])), labels
    x = torch.rand(rows, *source["shape"])
    return x.permute(0, 3, 1, 2) if x.dim() == 4 else x, labels


def build_model(job: Json) -> nn.Module:
    """Its loss is cross-entropy from logits, and its images are channels_last."""
    if job["model"]["loss"] != {"type": "sparse_categorical_crossentropy", "from_logits": True}:
        raise ValueError(f"cannot build the loss {job['model']['loss']}")
    model = Layers(random_batch(job, 2)[0], table_rows(job)).chain(job["model"]["layers"])
    return model.to(memory_format=torch.channels_last)  # type: ignore[call-overload, unused-ignore]


def build_optimizer(job: Json, parameters: Iterable[nn.Parameter]) -> torch.optim.Optimizer:
    arguments = dict(job["optimizer"])
    kind = {"adam": torch.optim.Adam, "sgd": torch.optim.SGD}[arguments.pop("type")]
    return kind(parameters, arguments.pop("learning_rate"), fused=True, **arguments)
