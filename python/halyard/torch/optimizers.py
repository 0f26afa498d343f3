"""Says what a PyTorch optimizer and its scheduler would do in a step, for the ps to do it."""

import copy
import warnings
from typing import Any

import torch
from torch.optim import Optimizer

from halyard._program import BadInput
from halyard.torch._client import Group

# A job's name for each, and its TorchGroup::Type. Subclasses have rules of their own.
KINDS: dict[type, tuple[str, int]] = {
    torch.optim.SGD: ("sgd", 0),
    torch.optim.Adam: ("adam", 1),
    torch.optim.AdamW: ("adam", 1),
    torch.optim.Adagrad: ("adagrad", 2),
    torch.optim.RMSprop: ("rmsprop", 3),
    torch.optim.Adadelta: ("adadelta", 4),
}


def _do_nothing(*_: Any, **__: Any) -> None:
    return None


class Updates:
    """`scheduler` may be None."""

    def __init__(self, optimizer: Optimizer, scheduler: Any) -> None:
        if type(optimizer) not in KINDS:
            raise BadInput(
                f"the ps cannot run {type(optimizer).__name__}; they have " + ", ".join(kind.__name__ for kind in KINDS)
            )
        if isinstance(scheduler, torch.optim.lr_scheduler.ReduceLROnPlateau):
            raise BadInput("a scheduler must follow from the step alone, which ReduceLROnPlateau does not")
        if any(float(state.get("step", 1)) > 0 for state in optimizer.state.values()):
            raise BadInput("the optimizer has taken steps already, and its state would be lost; make a new one")
        self._optimizer, self._scheduler = optimizer, scheduler
        self._first_groups = copy.deepcopy(self.settings())
        self._position = 0
        if scheduler is not None:
            self._first_state = copy.deepcopy(scheduler.state_dict())
            self._advance = scheduler.step

    def settings(self) -> list[dict[str, Any]]:
        return [
            {name: value for name, value in group.items() if name != "params"} for group in self._optimizer.param_groups
        ]

    def group_numbers(self) -> dict[torch.Tensor, int]:
        return {
            parameter: number
            for number, group in enumerate(self._optimizer.param_groups)
            for parameter in group["params"]
        }

    def job_section(self) -> dict[str, Any]:
        """It only names the state that the shards keep. The numbers come with each step."""
        name, groups = KINDS[type(self._optimizer)][0], self._first_groups
        section: dict[str, Any] = {"type": name}
        if any(group.get("momentum") or group.get("centered") for group in groups):
            section["momentum"] = 0.9
        section.update({flag: True for flag in ("amsgrad", "centered") if any(group.get(flag) for group in groups)})
        if name == "adagrad":
            section["initial_accumulator_value"] = self._optimizer.defaults["initial_accumulator_value"]
        return section

    def take_over(self) -> None:
        """From now on the loop's own calls of the two `step` methods do nothing."""
        warnings.filterwarnings("ignore", r".*`?optimizer\.step\(\)")
        for stepped in (self._optimizer, self._scheduler):
            if stepped is not None:
                setattr(stepped, "step", _do_nothing)  # noqa: B010

    def go_to(self, position: int) -> None:
        """Leaves the scheduler as after so many steps of its own, which may be fewer than it has had."""
        if self._scheduler is None:
            return
        if position < self._position:
            self._scheduler.load_state_dict(copy.deepcopy(self._first_state))
            for group, first in zip(self._optimizer.param_groups, copy.deepcopy(self._first_groups)):
                group.update(first)
            self._position = 0
        for _ in range(position - self._position):
            self._advance()
        self._position = position

    def groups(self) -> list[Group]:
        kind = type(self._optimizer)
        return [_group(KINDS[kind][1], kind is torch.optim.AdamW, group) for group in self._optimizer.param_groups]


def _group(kind: int, decoupled: bool, given: dict[str, Any]) -> Group:
    mean_decay, square_decay = given.get("betas") or (0, given.get("alpha", given.get("rho", 0)))
    get = given.get
    return Group(
        kind,
        get("maximize"),
        decoupled or get("decoupled_weight_decay"),
        get("nesterov"),
        get("amsgrad"),
        get("centered"),
        given["lr"],
        given["weight_decay"],
        get("momentum", 0),
        get("dampening", 0),
        get("lr_decay", 0),
        get("eps", 0),
        mean_decay,
        square_decay,
    )
