"""What the benchmarks of this folder share: programs, job folders and tables."""

import argparse
import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "halyard"


def output_of(*words: object) -> str:
    command = [str(word) for word in words]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


@functools.cache
def built(target: str) -> Path:
    """A program of this checkout, such as tools:halyard. With HALYARD_BIN, that folder's copy in place of a build."""
    if "HALYARD_BIN" in os.environ:
        return Path(os.environ["HALYARD_BIN"], target.split(":")[1])
    subprocess.run([ROOT / "bazelw", "build", f"//{target}"], cwd=ROOT, check=True)
    return ROOT / "bazel-bin" / target.replace(":", "/")


def halyard() -> Path:
    return built("tools:halyard")


@functools.cache
def python_package() -> Path:
    """A folder for PYTHONPATH, with this checkout's package and the programs that it carries."""
    package = CACHE / "bench-package/halyard"
    shutil.rmtree(package, ignore_errors=True)
    shutil.copytree(ROOT / "python/halyard", package)
    (package / "native").mkdir()
    for program in (halyard(), built("python/client:libhalyard_client.so")):
        shutil.copy(program, package / "native")
    return package.parent


def add_python_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--python", help="one that has PyTorch, Optuna and what halyard needs; by default a new one")
    parser.add_argument("--tf-python", help="one that has TensorFlow and KerasTuner; by default a new one")


def torch_python(options: argparse.Namespace) -> str:
    return options.python or _python_with("torch", "optuna", "cloudpickle", "safetensors")


def tf_python(options: argparse.Namespace) -> str:
    return options.tf_python or _python_with("tensorflow-cpu", "keras-tuner", "tensorboard")


def _python_with(*packages: str) -> str:
    home = CACHE / f"peer-{packages[0]}"
    if not (home / ".complete").exists():
        print(f"installing {' '.join(packages)} into {home}", file=sys.stderr)
        output_of(sys.executable, "-m", "venv", home)
        output_of(home / "bin/python", "-m", "pip", "install", "numpy", *packages)
        (home / ".complete").touch()
    return str(home / "bin/python")


def read_json(path: Path) -> Any:
    return json.loads(path.read_text())


def result_of(job: Path, *overrides: str) -> Any:
    """Runs a job in a folder that is then removed."""
    with tempfile.TemporaryDirectory() as folder:
        output_of(halyard(), "run", f"--job={job}", f"--job_dir={folder}", *overrides)
        return read_json(Path(folder, "result.json"))


def records(job_dir: Path) -> list[dict[str, float]]:
    """The whole lines of a job's log, which may be running."""
    log = job_dir / "metrics.jsonl"
    return [json.loads(line) for line in log.read_text().split("\n")[:-1]] if log.exists() else []


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_head(*names: str) -> None:
    print_row(*names)
    print("|---" * len(names) + "|")
