"""What the peers' studies take from a job file. They build its model, that of examples/fashion_mlp.json, by hand."""

import gzip
import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

RATE, BATCH = "optimizer.learning_rate", "training.batch_size"
UNITS, DROPOUT = "model.layers.hidden.dense.units", "model.layers.drop.dropout.rate"


class Study:
    def __init__(self, path: str) -> None:
        self._job = job = json.loads(Path(path).read_text())
        tune, space, layers = job["tune"], job["tune"]["space"], job["model"]["layers"]
        self.epochs, self.trials, self.parallel = job["training"]["epochs"], tune["max_trials"], tune["parallel_trials"]
        self.factor = tune["scheduler"]["successive_halving"]["factor"]
        self.rate, self.batches = space[RATE]["log_uniform"], space[BATCH]["choice"]
        self.units, self.dropout = space[UNITS]["integer"], space[DROPOUT]["uniform"]
        # Halyard tries the job's own setting first.
        self.first = {
            RATE: job["optimizer"]["learning_rate"],
            BATCH: job["training"]["batch_size"],
            UNITS: layers[2]["dense"]["units"],
            DROPOUT: layers[3]["dropout"]["rate"],
        }

    def data(self, split: str) -> tuple[NDArray[Any], NDArray[Any]]:
        files = self._job["data"][split]["idx"]
        images, labels = (
            np.frombuffer(gzip.decompress(Path(files[name]).read_bytes()), np.uint8, offset=header)
            for name, header in (("images", 16), ("labels", 8))
        )
        return images.reshape(len(labels), -1).astype(np.float32) / 255, labels.astype(np.int64)


def report(loss: float) -> None:
    print(f"\nval_loss {loss}\n", end="", flush=True)
