"""Ties a model's tensors to the shards' memory, in a worker's process."""

import itertools
from dataclasses import dataclass

import torch
from torch import nn

from halyard._program import BadInput
from halyard.torch._client import Session, Slot, view
from halyard.torch.tensors import Variable, from_floats

NO_GRADIENT = -1


@dataclass
class _Statistics:
    """A run of buffers, which the model changes in a copy of its own. What it changed is pushed as their gradient."""

    place: slice
    own: torch.Tensor


class Replica:
    def __init__(
        self, session: Session, model: nn.Module, variables: list[Variable], groups: dict[torch.Tensor, int]
    ) -> None:
        """The session must have had its first slot."""
        self._session = session
        self._groups = groups
        self._count = len(variables)
        self._places = {variable.name: session.find(variable.name) for variable in variables}
        for variable in variables:
            number, place = self._places[variable.name]
            if number < 0 or place.stop - place.start != variable.tensor.numel():
                raise BadInput(f"this process has another model: the job has no such {variable.name}")
            if variable.table is not None:
                variable.table.served = (session, number)
        self._size = max(place.stop for _, place in self._places.values())
        self._tables = [variable for variable in variables if variable.table is not None]
        self._parameters = [
            variable for variable in variables if variable.kind != "statistic" and variable.table is None
        ]
        self._trained = [variable for variable in self._parameters if variable.kind == "trained"]
        self._statistics: list[_Statistics] = []
        self._own_buffers(model, [variable for variable in variables if variable.kind == "statistic"])
        self._connection = -1
        self._shared = torch.empty(0)
        self._copied: list[tuple[torch.Tensor, torch.Tensor]] = []
        # By address: a flat gradient buffer, and each trained parameter's part of it.
        self._gradients: dict[int, tuple[torch.Tensor, list[torch.Tensor]]] = {}

    def _own_buffers(self, model: nn.Module, buffers: list[Variable]) -> None:
        for _, alike in itertools.groupby(buffers, lambda buffer: (buffer.tensor.dtype, buffer.tensor.device)):
            run = [(buffer, self._places[buffer.name][1]) for buffer in alike]
            first, end = run[0][1].start, run[-1][1].stop
            own = run[0][0].tensor.new_zeros(end - first)
            self._statistics.append(_Statistics(slice(first, end), own))
            for buffer, place in run:
                buffer.tensor.data = buffer.shaped(own[place.start - first : place.stop - first])
        ours = {id(buffer.tensor) for buffer in buffers}
        self._holders = [
            (module._buffers, name, tensor)
            for module in model.modules()
            for name, tensor in module._buffers.items()
            if tensor is not None and id(tensor) in ours
        ]

    def _part(self, variable: Variable, flat: torch.Tensor) -> torch.Tensor:
        return variable.shaped(flat[self._places[variable.name][1]])

    def _connect(self, slot: Slot) -> None:
        self._connection = slot.connection
        self._shared = view(slot.variables, self._size)
        self._copied, self._gradients = [], {}
        torch.set_num_threads(slot.threads)
        for variable in self._parameters:
            part = self._part(variable, self._shared)
            if variable.tensor.dtype == torch.float32 and variable.tensor.device.type == "cpu":
                variable.tensor.data = part
            else:
                self._copied.append((variable.tensor.data, part))

    def begin(self, slot: Slot) -> None:
        if slot.connection != self._connection:
            self._connect(slot)
        for own, shared in self._copied:
            own.copy_(shared)
        for statistics in self._statistics:
            statistics.own.data.copy_(from_floats(self._shared[statistics.place], statistics.own.dtype))
        for variable in self._trained:
            variable.tensor.grad = None
        for variable in self._tables:
            assert variable.table is not None
            variable.table.gradients.clear()

    def stage(self, slot: Slot) -> list[int]:
        """Writes the slot's gradients where the shards read them. Returns each variable's group, or NO_GRADIENT."""
        if slot.gradients not in self._gradients:
            flat = view(slot.gradients or 0, self._size)
            self._gradients[slot.gradients] = (flat, [self._part(variable, flat) for variable in self._trained])
        flat, parts = self._gradients[slot.gradients]
        group_of = [NO_GRADIENT] * self._count
        share = slot.share
        for variable, part in zip(self._trained, parts):
            gradient = variable.tensor.grad
            if gradient is None:
                part.zero_()
                continue
            group_of[self._places[variable.name][0]] = self._groups[variable.tensor]
            if gradient.is_sparse or gradient.dtype != torch.float32 or gradient.device.type != "cpu":
                gradient = (gradient.to_dense() if gradient.is_sparse else gradient).to("cpu", torch.float32)
            torch.mul(gradient.detach(), share, out=part)
        for holder, name, tensor in self._holders:
            # A module may have put a new tensor in a buffer's place.
            if (now := holder[name]) is not tensor and now is not None:
                holder[name] = tensor
                tensor.data.copy_(now.detach())
        for statistics in self._statistics:
            before = from_floats(self._shared[statistics.place], statistics.own.dtype).to(statistics.own.dtype).float()
            torch.mul(before - statistics.own.to("cpu", torch.float32), share, out=flat[statistics.place])
        for variable in self._tables:
            assert variable.table is not None
            number = self._places[variable.name][0]
            for ids, gradients in variable.table.gradients if variable.kind == "trained" else []:
                self._session.add_row_gradients(number, ids, gradients)
                group_of[number] = self._groups[variable.tensor]
        return group_of
