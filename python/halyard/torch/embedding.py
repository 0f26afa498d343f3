"""An embedding whose rows are a sparse table on the ps."""

from typing import Any

import torch
from torch import nn

from halyard.torch._client import Session, library


class Embedding(nn.Module):
    """Takes any int64 ids, and gives `embedding_dim` floats for each. docs/tables.md explains the table's arguments.

    A new row is normal with deviation `stddev`. One slot may hold `max_ids` distinct ids. Outside the training loop the
    rows are the buffers `ids` and `weight`, which are read and never trained.
    """

    ids: torch.Tensor
    weight: torch.Tensor

    def __init__(
        self,
        embedding_dim: int,
        *,
        stddev: float = 1.0,
        admit_after: int = 1,
        evict_after_steps: int | None = None,
        max_ids: int = 1 << 18,
    ) -> None:
        super().__init__()
        self.embedding_dim = embedding_dim
        self.table: dict[str, Any] = {
            "stddev": stddev,
            "admit_after": admit_after,
            "max_ids": max_ids,
            "evict_after_steps": evict_after_steps,
        }
        # Stands for the table in an optimizer's groups, and makes autograd come this way.
        self.handle = nn.Parameter(torch.empty(0))
        # In rising order.
        self.register_buffer("ids", torch.empty(0, dtype=torch.int64))
        self.register_buffer("weight", torch.empty(0, embedding_dim))
        # The table's name and the job's seed, from which the values of ids without a row follow.
        self.origin = ("weight", 0)
        self.served: tuple[Session, int] | None = None
        # The slot's ids, and the gradients of their rows.
        self.gradients: list[tuple[torch.Tensor, torch.Tensor]] = []

    def extra_repr(self) -> str:
        return f"{self.embedding_dim}"

    def get_extra_state(self) -> tuple[str, int]:
        return self.origin

    def set_extra_state(self, state: Any) -> None:
        self.origin = state

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *arguments: Any) -> None:
        for name in ("ids", "weight"):
            if prefix + name in state_dict:
                own = getattr(self, name)
                setattr(self, name, own.new_empty(len(state_dict[prefix + name]), *own.shape[1:]))
        super()._load_from_state_dict(state_dict, prefix, *arguments)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        if ids.is_floating_point():
            raise TypeError(f"ids must be integers, not {ids.dtype}")
        flat = ids.to("cpu", torch.int64).contiguous().view(-1)
        rows: torch.Tensor = _Lookup.apply(self.handle, self, flat) if self.served else self._read_saved(flat)
        return rows.view(*ids.shape, self.embedding_dim).to(self.handle.device, self.handle.dtype)

    def _read_saved(self, ids: torch.Tensor) -> torch.Tensor:
        rows = torch.empty(len(ids), self.embedding_dim)
        absent = torch.ones(len(ids), dtype=torch.bool)
        if len(self.ids) > 0:
            places = torch.searchsorted(self.ids, ids.to(self.ids.device)).clamp(max=len(self.ids) - 1)
            rows, absent = self.weight[places].to("cpu", torch.float32), self.ids[places].cpu() != ids
        unknown = ids[absent]
        drawn = torch.empty(len(unknown), self.embedding_dim)
        library().HalyardFillAbsent(
            self.origin[0].encode(),
            self.origin[1],
            self.embedding_dim,
            self.table["stddev"],
            self.table["admit_after"],
            unknown.data_ptr(),
            len(unknown),
            drawn.data_ptr(),
        )
        rows[absent] = drawn
        return rows


class _Lookup(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> torch.Tensor:
        module, ids = ctx.lookup = args[1:]
        session, variable = module.served
        rows = torch.empty(len(ids), module.embedding_dim, dtype=torch.float32)
        session.lookup(variable, ids, rows)
        return rows

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> tuple[None, None, None]:
        module, ids = ctx.lookup
        module.gradients.append((ids, grad_outputs[0].contiguous()))
        return None, None, None
