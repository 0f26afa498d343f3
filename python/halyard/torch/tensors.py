"""A model's tensors as a job's variables, and back."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import nn

from halyard._program import BadInput
from halyard.results import read_weights
from halyard.torch.embedding import Embedding

INTEGER_TAG = 1 << 30


@dataclass
class Variable:
    # More than one if it is tied. The first is the variable's.
    names: list[str]
    # For a table, its module's handle.
    tensor: torch.Tensor
    kind: str
    table: Embedding | None = None
    # The tensor's axes in the order that they lie in memory, which the variable keeps.
    axes: list[int] = field(init=False)

    def __post_init__(self) -> None:
        self.axes = list(range(self.tensor.dim()))
        if not self.tensor.is_contiguous():
            self.axes.sort(key=lambda axis: -self.tensor.stride(axis))

    @property
    def name(self) -> str:
        return self.names[0]

    def shaped(self, flat: torch.Tensor) -> torch.Tensor:
        return _in_own_order(flat.view([self.tensor.shape[axis] for axis in self.axes]), self.axes)

    def job_entry(self) -> dict[str, Any]:
        form = {"names": self.names, "axes": self.axes, "dtype": str(self.tensor.dtype).removeprefix("torch.")}
        entry = {"name": self.name, "kind": self.kind, "form": json.dumps(form)}
        if self.table is not None:
            return {**entry, "shape": [self.table.embedding_dim], "table": self.table.table}
        return {**entry, "shape": [self.tensor.shape[axis] for axis in self.axes]}

    def initial_arrays(self) -> dict[str, Any]:
        """As a warm start reads them."""
        if self.table is None:
            return {self.name: self.tensor.detach().permute(self.axes).to("cpu", torch.float32).contiguous().numpy()}
        ids = self.table.ids.cpu()
        return {
            self.name: self.table.weight.to("cpu", torch.float32).numpy(),
            f"{self.name}:ids": ids.numpy(),
            f"{self.name}:tags": (INTEGER_TAG + (ids < 0)).int().numpy(),
        }


def _in_own_order(stored: torch.Tensor, axes: list[int]) -> torch.Tensor:
    return stored.permute([axes.index(axis) for axis in range(len(axes))])


def variables_of(model: nn.Module, trained: set[int]) -> list[Variable]:
    """All of the model's state. `trained` has the id() of each parameter that the optimizer holds."""
    tables = {module.handle: module for module in model.modules() if isinstance(module, Embedding)}
    local = {id(rows) for table in tables.values() for rows in (table.ids, table.weight)}
    found: dict[torch.Tensor, Variable] = {}
    for name, tensor in model.state_dict(keep_vars=True).items():
        if not isinstance(tensor, torch.Tensor) or id(tensor) in local:
            continue
        _check(name, tensor)
        if tensor.numel() == 0 and tensor not in tables:
            continue
        kind = (
            "statistic"
            if not isinstance(tensor, nn.Parameter)
            else "trained"
            if tensor.requires_grad and id(tensor) in trained
            else "frozen"
        )
        name = name.removesuffix("handle") + "weight" if tensor in tables else name
        found.setdefault(tensor, Variable([], tensor, kind, tables.get(tensor))).names.append(name)
    if not any(variable.kind == "trained" for variable in found.values()):
        raise BadInput("the optimizer holds none of the model's parameters that need a gradient")
    if trained - {id(parameter) for parameter in model.parameters()}:
        raise BadInput("the optimizer holds a parameter that is not the model's; put all in one nn.Module")
    # Statistics of one type and device lie together, and so move in one piece.
    return sorted(
        found.values(), key=lambda variable: (variable.kind, str(variable.tensor.dtype), str(variable.tensor.device))
    )


def _check(name: str, tensor: torch.Tensor) -> None:
    if isinstance(tensor, (nn.parameter.UninitializedParameter, nn.parameter.UninitializedBuffer)):
        raise BadInput(f"{name} has no shape yet; run the model once before training it")
    if tensor.is_complex() or tensor.is_sparse:
        raise BadInput(f"{name} is complex or sparse, but the ps hold dense float32")
    if not tensor.is_floating_point() and not torch.equal(tensor.float().to(tensor.dtype), tensor):
        raise BadInput(f"{name} holds integers that float32 cannot; register it with persistent=False")


def from_floats(values: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return values if dtype.is_floating_point else values.round()


def state_dict(job_dir: str | os.PathLike[str], checkpoint: int | str | None = None) -> dict[str, Any]:
    """What `model.load_state_dict` takes, from a job folder. `checkpoint` is "last" or a step."""
    arrays = {
        name: torch.from_numpy(array)
        for name, array in read_weights(job_dir, checkpoint).items()
        if not name.endswith(":tags")
    }
    job = json.loads((Path(job_dir) / "job.json").read_text())
    if "external" not in job["model"]:
        raise BadInput(f"{job_dir} does not hold a PyTorch model")
    state: dict[str, Any] = {}
    for entry in job["model"]["external"]["tensors"]:
        form, values = json.loads(entry["form"]), arrays[entry["name"]]
        dtype = getattr(torch, form["dtype"])
        if "table" not in entry:
            state.update(
                dict.fromkeys(form["names"], _in_own_order(from_floats(values, dtype).to(dtype), form["axes"]))
            )
            continue
        ids, order = arrays[entry["name"] + ":ids"].sort()
        parts = {
            "handle": torch.empty(0),
            "ids": ids,
            "weight": values[order],
            "_extra_state": (entry["name"], job["training"]["seed"]),
        }
        for name in form["names"]:
            state.update({name.removesuffix("weight") + part: value for part, value in parts.items()})
    return state
