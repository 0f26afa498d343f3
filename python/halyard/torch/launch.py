"""Starts the job for a training loop, from the process that the user or a launcher started."""

import hashlib
import itertools
import json
import os
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors.numpy import save

from halyard._files import Handover, json_text
from halyard._program import BadInput, call, job_folder_in
from halyard.jobs import flags
from halyard.results import Result
from halyard.torch.tensors import Variable

# A JSON list of the job folders of the script's earlier training loops. The workers serve the next one.
EARLIER_VARIABLE = "HALYARD_EARLIER_LOOPS"

# Workers start here, whatever folder the script has gone to since.
_first_folder = Path.cwd()


def script() -> Path:
    file = getattr(sys.modules["__main__"], "__file__", None)
    if file is None or not Path(file).is_file():
        raise BadInput(
            "each worker runs the training script again, so it must be a file; from a notebook, start it as one"
        )
    return Path(file)


def default_folder(job: Mapping[str, Any]) -> Path:
    """The same for an unfinished run of the same code and arguments, which it so resumes."""
    digest = hashlib.sha256(json_text([job, sys.argv[1:]]).encode())
    home = script().resolve().parent
    installed = {Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib", "platlib")}
    files = {vars(module).get("__file__") for module in list(sys.modules.values()) if hasattr(module, "__dict__")}
    for file in sorted(Path(file).resolve() for file in files if isinstance(file, str) and os.path.isfile(file)):
        if home in file.parents and installed.isdisjoint(file.parents):
            digest.update(file.read_bytes())
    name = f"{job['name']}-{digest.hexdigest()[:10]}"
    # Much that a script depends on is not in that hash, so an old result never stands for a new run.
    folders = (Path("runs", name + (f"-{number}" if number > 1 else "")) for number in itertools.count(1))
    return next(folder for folder in folders if not _is_done(folder))


def _is_done(folder: Path) -> bool:
    return (folder / "result.json").exists() and Result(folder).summary["status"] == "done"


def run_job(
    job: dict[str, Any],
    variables: list[Variable],
    overrides: Mapping[str, Any],
    earlier: list[Path],
    job_dir: Path,
    cluster: str | os.PathLike[str] | None,
    quiet: bool,
) -> Result | None:
    """Returns when the job is done: its result on the chief's host, and None on others."""
    with Handover() as handover:
        _, start = handover.new_file()
        Path(start).write_bytes(
            save({name: array for variable in variables for name, array in variable.initial_arrays().items()})
        )
        job["training"]["warm_start"] = {"path": start, "random": True}
        words = [
            "run",
            f"--job={handover.text(json_text(job))}",
            *flags(job_dir=job_dir, cluster=cluster and os.path.abspath(cluster)),
            *(f"{path}={json_text(value)}" for path, value in overrides.items()),
        ]
        command = [str(script()) if word == sys.argv[0] else word for word in sys.orig_argv[1:]]
        environment = {
            "HALYARD_PROGRAM": json.dumps([sys.executable, *command]),
            EARLIER_VARIABLE: json_text(earlier),
            "PYTHONUNBUFFERED": "1",
            # PyTorch then puts large tensors on huge pages.
            "THP_MEM_ALLOC_ENABLE": os.environ.get("THP_MEM_ALLOC_ENABLE", "1"),
        }
        output = call(words, quiet=quiet, files=handover.descriptors, environment=environment, folder=_first_folder)
    return Result(job_dir) if job_folder_in(output) else None
