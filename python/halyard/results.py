"""What a job left in its folder."""

import csv
import json
import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from halyard._files import Handover
from halyard._program import call

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Result:
    """Opens any job folder that has a `result.json`, whose content is `summary`."""

    def __init__(self, job_dir: str | os.PathLike[str]) -> None:
        self.job_dir = Path(job_dir).absolute()
        self.summary: dict[str, Any] = json.loads((self.job_dir / "result.json").read_text())

    def __repr__(self) -> str:
        return f"Result({str(self.job_dir)!r}, status={self.summary['status']!r}, metrics={self.metrics})"

    @property
    def metrics(self) -> dict[str, float]:
        """Of a study, the winner's."""
        return dict(self.summary.get("metrics", {}))

    @property
    def history(self) -> list[dict[str, float]]:
        """The lines of `metrics.jsonl`; of a study, the winner's."""
        folder = self.job_dir / "best" if "trials" in self.summary else self.job_dir
        return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]

    @property
    def trials(self) -> list[dict[str, Any]]:
        """A flat record for each trial, for `pandas.DataFrame`. A parameter's column is `parameters.<path>`."""
        return [_flat(trial) for trial in self.summary.get("trials", [])]

    @property
    def best_parameters(self) -> dict[str, Any]:
        return dict(self.summary["best"]["parameters"])

    def weights(self, checkpoint: int | str | None = None) -> dict[str, "NDArray[Any]"]:
        """The variables by name. `checkpoint` is "best", "last" or a step."""
        return read_weights(self.job_dir, checkpoint)

    def predict(self, data: Any, checkpoint: int | str | None = None) -> dict[str, "NDArray[Any]"]:
        """The columns that `halyard predict` writes, for an array, a DataFrame, or a file or folder."""
        import numpy

        with Handover() as handover, tempfile.TemporaryDirectory() as folder:
            if isinstance(data, (str, os.PathLike)):
                source = [os.path.abspath(data)]
            elif hasattr(data, "to_csv"):
                source = [handover.source(data)["csv"]["files"], "--format=csv", "--delimiter=,", "--decimal=."]
            else:
                source = [handover.array(data), "--format=npy"]
            out = Path(folder) / "predictions.csv"
            call(
                ["predict", self.job_dir, *source, f"--out={out}", *_choice(checkpoint)],
                quiet=True,
                files=handover.descriptors,
            )
            with out.open(newline="", encoding="utf-8") as file:
                names, *rows = csv.reader(file)
        return {name: _narrowest(numpy.array([row[i] for row in rows])) for i, name in enumerate(names)}


def read_weights(job_dir: str | os.PathLike[str], checkpoint: int | str | None) -> dict[str, "NDArray[Any]"]:
    from safetensors.numpy import load_file

    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "weights.safetensors"
        call(["ckpt", "export", os.path.abspath(job_dir), f"--out={out}", *_choice(checkpoint)], quiet=True)
        return dict(load_file(out))


def _choice(checkpoint: int | str | None) -> list[str]:
    return [] if checkpoint is None else [f"--checkpoint={checkpoint}"]


def _flat(trial: dict[str, Any]) -> dict[str, Any]:
    record = {name: value for name, value in trial.items() if not isinstance(value, dict)}
    for group in [name for name in trial if name not in record]:
        record.update({f"{group}.{name}": value for name, value in trial[group].items()})
    return record


def _narrowest(cells: "NDArray[Any]") -> "NDArray[Any]":
    for kind in ("int64", "float64"):
        try:
            return cells.astype(kind)
        except (ValueError, OverflowError):
            continue
    return cells
