"""Runs a job."""

import os
import sys
from collections.abc import Mapping
from typing import Any

from halyard._files import Handover, json_text
from halyard._program import call, job_folder_in
from halyard.results import Result

PathLike = str | os.PathLike[str]
SOURCES = ("train", "validation", "test")


def run(
    job: Mapping[str, Any] | PathLike,
    overrides: Mapping[str, Any] | None = None,
    *,
    job_dir: PathLike | None = None,
    cluster: PathLike | None = None,
    quiet: bool = False,
) -> Result:
    """Trains or tunes as `halyard run` does, and so resumes an unfinished job.

    `job` is a job file or its content, and `overrides` are by path. In either, a source of data may be a DataFrame or a
    pair of arrays, and an array may stand for an `npy` source's file.
    """
    with Handover() as handover:
        settings = dict(overrides or {})
        if isinstance(job, Mapping):
            # Paths in overrides are taken from the current folder. A model has none, and may be too long for one.
            settings = {"name": "job", **{key: value for key, value in job.items() if key != "model"}, **settings}
            job = handover.text(json_text({"model": job["model"]} if "model" in job else {}))
        words = [f"{path}={json_text(_with_files(path, value, handover))}" for path, value in settings.items()]
        output = call(
            ["run", f"--job={os.fspath(job)}", *flags(job_dir=job_dir, cluster=cluster), *words],
            quiet=quiet,
            files=handover.descriptors,
        )
    if (folder := job_folder_in(output)) is None:
        # Under a launcher, what follows runs once, beside the chief.
        sys.exit(0)
    return Result(folder)


def flags(**values: PathLike | None) -> list[str]:
    return [f"--{name}={os.fspath(value)}" for name, value in values.items() if value is not None]


def _with_files(path: str, value: Any, handover: Handover) -> Any:
    if path == "data" and isinstance(value, Mapping):
        return {key: _with_files(f"data.{key}", item, handover) for key, item in value.items()}
    return handover.source(value) if path.startswith(tuple(f"data.{name}" for name in SOURCES)) else value
