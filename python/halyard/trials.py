"""A study, as one of its trials sees it. As a program, it runs a pickled function as that trial."""

import json
import os
import pickle
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, SupportsFloat


@dataclass(frozen=True)
class Trial:
    """One rung of one trial. A trial that is promoted is run again, with a larger budget."""

    id: int
    seed: int
    parameters: dict[str, Any]
    # Train until so many epochs, or steps, in all. None in a study without rungs.
    budget: float | None
    budget_unit: str | None
    # What the checkpoint has had already.
    budget_done: float
    # What is left here comes back at the next rung.
    checkpoint_dir: Path

    def __getitem__(self, name: str) -> Any:
        return self.parameters[name]

    def report(self, **metrics: SupportsFloat) -> None:
        """The last value of each name counts."""
        # What was printed before may not have ended its line.
        print("\n" + json.dumps({name: float(value) for name, value in metrics.items()}), flush=True)


def current_trial() -> Trial | None:
    """The trial that this process was started for, if any."""
    given = os.environ
    if "HALYARD_TRIAL" not in given:
        return None
    return Trial(
        id=int(given["HALYARD_TRIAL"]),
        seed=int(given["HALYARD_SEED"]),
        parameters=json.loads(given["HALYARD_PARAMETERS"]),
        budget=json.loads(given.get("HALYARD_BUDGET", "null")),
        budget_unit=given.get("HALYARD_BUDGET_UNIT"),
        budget_done=json.loads(given.get("HALYARD_BUDGET_DONE", "0")),
        checkpoint_dir=Path(given["HALYARD_CHECKPOINT_DIR"]),
    )


def run_pickled() -> None:
    """Its arguments are the function's file and the objective's name."""
    file, objective = sys.argv[1:]
    trial = current_trial()
    assert trial is not None
    value = pickle.loads(Path(file).read_bytes())(trial)
    if value is not None:
        trial.report(**(value if isinstance(value, Mapping) else {objective: value}))
