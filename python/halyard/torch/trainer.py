"""Makes a training loop a worker."""

import functools
import json
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import torch
from torch import nn

from halyard._program import BadInput
from halyard.results import Result
from halyard.torch import launch
from halyard.torch._client import Session, Slot, view
from halyard.torch.datasets import Examples, seed_generators
from halyard.torch.optimizers import Updates
from halyard.torch.replica import Replica
from halyard.torch.tensors import Variable, state_dict, variables_of
from halyard.trials import current_trial

LINE_VARIABLE = "HALYARD_WORKER_LINE"

# The job folders of this script's loops so far.
_earlier: list[Path] = []


class Trainer:
    """Trains `model` on a cluster, whose ps run `optimizer`'s rule as `scheduler` sets it.

        trainer = Trainer(model, optimizer, workers=2)
        for x, y in trainer.batches(dataset, batch_size=128, epochs=3):
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            trainer.step(loss)

    Each worker runs the script again, as far as the loop, and stays there. The process that was started waits in
    `batches`, gets no batch, and goes on after the loop with the trained weights in `model`.

    The scheduler steps once for each committed step, or epoch. `max_grad_norm` clips the whole batch's gradient.
    `overrides` are any fields of a job, by path. Without `load_weights`, `model` is left as it was.
    """

    def __init__(
        self,
        model: nn.Module,
        optimizer: torch.optim.Optimizer,
        scheduler: Any = None,
        *,
        workers: int | None = None,
        ps: int | None = None,
        mode: Literal["sync", "async"] = "sync",
        scheduler_interval: Literal["step", "epoch"] = "step",
        max_grad_norm: float | None = None,
        seed: int = 0,
        overrides: Mapping[str, Any] | None = None,
        job_dir: str | os.PathLike[str] | None = None,
        cluster: str | os.PathLike[str] | None = None,
        load_weights: bool = True,
        quiet: bool = False,
    ) -> None:
        if scheduler_interval not in ("step", "epoch"):
            raise BadInput(f'scheduler_interval is "step" or "epoch", not {scheduler_interval!r}')
        self._model, self._updates = model, Updates(optimizer, scheduler)
        self._by_epoch = scheduler_interval == "epoch"
        self._job: dict[str, Any] = {
            "optimizer": {**self._updates.job_section(), "global_clipnorm": max_grad_norm},
            "training": {"mode": mode, "seed": seed},
            "topology": {"workers": workers, "ps": ps, "gpus_per_worker": 0},
        }
        self._settings = {
            "optimizer": f"{type(optimizer).__name__} {self._updates.settings()}",
            "scheduler": f"{type(scheduler).__name__} by {scheduler_interval}",
        }
        self._overrides, self._job_dir, self._cluster = dict(overrides or {}), job_dir, cluster
        self._load_weights, self._quiet = load_weights, quiet
        self._finish: Callable[[float], None] | None = None
        # Of the batch at hand, from 0. They go back after a rollback.
        self.global_step = self.epoch = 0
        # Once the loop is over.
        self.result: Result | None = None

    def batches(
        self,
        dataset: Any,
        batch_size: int,
        *,
        epochs: float | None = None,
        steps: int | None = None,
        seconds: float | None = None,
        shuffle: bool = True,
        collate_fn: Callable[[list[Any]], Any] | None = None,
    ) -> Iterator[Any]:
        """This worker's parts of batches of `batch_size`, which together hold each example once an epoch.

        Training ends at the first of `epochs`, `steps` and `seconds`, or at a study's rung.
        """
        examples = Examples(dataset, collate_fn)
        variables = variables_of(self._model, {id(parameter) for parameter in self._updates.group_numbers()})
        if LINE_VARIABLE in os.environ:
            folders = json.loads(os.environ[launch.EARLIER_VARIABLE])
            if len(_earlier) == len(folders):
                return self._serve(examples, variables)
            self._conclude(Result(folders[len(_earlier)]))
            return iter(())
        job = {
            **self._job,
            "name": launch.script().stem,
            # The job needs to know only how many examples there are.
            "data": {
                "train": {"synthetic": {"examples": len(examples), "shape": [1], "classes": 1}},
                "shuffle": shuffle,
            },
            "model": {
                "external": {
                    "tensors": [variable.job_entry() for variable in variables],
                    "settings": {**self._settings, "data": examples.fingerprint()},
                }
            },
            "training": {
                **self._job["training"],
                "batch_size": batch_size,
                "epochs": epochs,
                "max_steps": steps,
                "max_seconds": seconds,
            },
        }
        self._supervise(job, variables)
        return iter(())

    def step(self, loss: torch.Tensor | float) -> None:
        """Takes the place of `optimizer.step()`. `loss` is the mean over the batch, and has had its `backward()`."""
        if self._finish is None:
            raise RuntimeError("call step() once for each batch, inside the loop over batches()")
        finish, self._finish = self._finish, None
        finish(loss.item() if isinstance(loss, torch.Tensor) else loss)

    def _supervise(self, job: dict[str, Any], variables: list[Variable]) -> None:
        job_dir = self._job_dir
        if (trial := current_trial()) is not None:
            job_dir = trial.checkpoint_dir / f"loop-{len(_earlier)}"
            job["checkpoint"] = {"keep": 1}
            if trial.budget is not None:
                field = "epochs" if trial.budget_unit == "epochs" else "max_steps"
                job["training"][field] = min(trial.budget, job["training"][field] or trial.budget)
        folder = Path(job_dir or launch.default_folder(job)).absolute()
        result = launch.run_job(job, variables, self._overrides, _earlier, folder, self._cluster, self._quiet)
        if result is None:
            # What follows the loop runs once, beside the chief.
            sys.exit(0)
        self._conclude(result)

    def _conclude(self, result: Result) -> None:
        _earlier.append(result.job_dir)
        self.result, self.global_step, self.epoch = result, result.summary["steps"], int(result.summary["epochs"])
        if self._load_weights:
            self._model.load_state_dict({**self._model.state_dict(), **state_dict(result.job_dir)})

    def _serve(self, examples: Examples, variables: list[Variable]) -> Iterator[Any]:
        session = Session(int(os.environ.pop(LINE_VARIABLE)))
        _report_exceptions(session)
        session.say_last_word("its program left the training loop; to end it sooner, give batches() a smaller budget")
        self._updates.take_over()
        torch.set_flush_denormal(True)
        fingerprint = examples.fingerprint()
        slot = session.next()
        if session.setting("data") != fingerprint:
            raise BadInput(
                "this process has other data than the one that started the job; seed whatever draws or splits it"
            )
        replica = Replica(session, self._model, variables, self._updates.group_numbers())

        def finish(slot: Slot, loss: float) -> None:
            group_of = replica.stage(slot)
            session.finish(loss, self._updates.groups(), group_of)

        while True:
            self.global_step, self.epoch = slot.step, slot.epoch
            self._updates.go_to(slot.epoch if self._by_epoch else slot.step)
            replica.begin(slot)
            seed_generators(slot.seed)
            self._finish = functools.partial(finish, slot)
            yield examples.batch(view(slot.examples, slot.count, torch.int32).long())
            if self._finish is not None:
                raise RuntimeError("the loop must call trainer.step(loss) for every batch")
            slot = session.next()


def _report_exceptions(session: Session) -> None:
    show = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: Any) -> None:
        show(kind, error, trace)
        session.say_last_word("its program raised " + traceback.format_exception_only(kind, error)[-1].strip())

    sys.excepthook = hook
