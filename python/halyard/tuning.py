"""Tunes a Python function, as a job whose command runs it."""

import hashlib
import inspect
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from halyard.jobs import PathLike, run
from halyard.results import Result
from halyard.trials import Trial

Domain = dict[str, Any]


def uniform(low: float, high: float) -> Domain:
    return {"uniform": {"min": low, "max": high}}


def log_uniform(low: float, high: float) -> Domain:
    return {"log_uniform": {"min": low, "max": high}}


def integer(low: int, high: int, step: int = 1, log: bool = False) -> Domain:
    return {"integer": {"min": low, "max": high, "step": step, "log": log}}


def tune(
    function: Callable[[Trial], Any],
    space: Mapping[str, Domain | list[Any]],
    *,
    objective: str = "loss",
    epochs: float | None = None,
    overrides: Mapping[str, Any] | None = None,
    job_dir: PathLike | None = None,
    cluster: PathLike | None = None,
    quiet: bool = False,
    **settings: Any,
) -> Result:
    """Calls `function` for each rung of each trial, in a process of its own.

    It returns the objective or a dict of metrics, or reports them. A list in `space` is a choice. With `epochs`, the
    most that a trial gets, weak trials stop early. `settings` are fields of a job's `tune`, such as `max_trials`.
    """
    file = _store(function, Path(job_dir).parent if job_dir is not None else Path("runs"))
    job: dict[str, Any] = {
        "name": getattr(function, "__name__", "function").strip("<>"),
        "command": {
            "run": [sys.executable, "-c", "from halyard.trials import run_pickled; run_pickled()", file, objective],
            "environment": {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        },
        "tune": {
            "objective": objective,
            **settings,
            "space": {
                path: {"choice": domain} if isinstance(domain, (list, tuple)) else domain
                for path, domain in space.items()
            },
        },
    }
    if epochs is not None:
        job["training"] = {"epochs": epochs}
    return run(job, overrides, job_dir=job_dir, cluster=cluster, quiet=quiet)


def _store(function: Callable[[Trial], Any], beside: Path) -> Path:
    """Its name is part of the job, so a changed function makes a new study."""
    import cloudpickle

    pickled = cloudpickle.dumps(function)
    digest = hashlib.sha256(pickled)
    # One that can be imported is pickled as its name alone.
    module = inspect.getmodule(getattr(function, "func", function))
    if module is not None and module.__name__ != "__main__" and getattr(module, "__file__", None):
        digest.update(Path(inspect.getfile(module)).read_bytes())
    file = (beside / "functions" / f"{digest.hexdigest()[:16]}.pickle").absolute()
    file.parent.mkdir(parents=True, exist_ok=True)
    partial = file.with_suffix(f".{os.getpid()}")
    partial.write_bytes(pickled)
    return partial.replace(file)
