"""kerastuner_study.py JOB SEED: KerasTuner's form of successive halving, Hyperband, in its chief-and-workers mode."""

import os
import socket
import subprocess
import sys
from typing import Any

from job_file import BATCH, DROPOUT, RATE, UNITS, Study, report

job, seed = Study(sys.argv[1]), int(sys.argv[2])


def launch() -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    shared = {
        **os.environ,
        "KERASTUNER_ORACLE_IP": "127.0.0.1",
        "KERASTUNER_ORACLE_PORT": str(port),
        "TF_NUM_INTRAOP_THREADS": "1",
        "TF_NUM_INTEROP_THREADS": "1",
        "TF_CPP_MIN_LOG_LEVEL": "3",
    }
    chief, *tuners = (
        subprocess.Popen([sys.executable, *sys.argv], env={**shared, "KERASTUNER_TUNER_ID": name})
        for name in ["chief", *(f"tuner{number}" for number in range(job.parallel))]
    )
    statuses = [tuner.wait() for tuner in tuners]
    chief.kill()
    sys.exit(any(statuses))


def search() -> None:
    import keras
    import keras_tuner

    def build(hp: Any) -> Any:
        hp.Choice(BATCH, job.batches)
        model = keras.Sequential(
            [
                keras.layers.Dense(hp.Int(UNITS, job.units["min"], job.units["max"], job.units["step"]), "relu"),
                keras.layers.Dropout(hp.Float(DROPOUT, job.dropout["min"], job.dropout["max"])),
                keras.layers.Dense(10),
            ]
        )
        model.compile(
            keras.optimizers.Adam(hp.Float(RATE, job.rate["min"], job.rate["max"], sampling="log")),
            keras.losses.SparseCategoricalCrossentropy(from_logits=True),
            steps_per_execution=64,
        )
        return model

    def fit(hp: Any, model: Any, **arguments: Any) -> Any:
        arguments["callbacks"].append(
            keras.callbacks.LambdaCallback(on_epoch_end=lambda _, logs: report(logs["val_loss"]))
        )
        return model.fit(
            *train, batch_size=hp[BATCH], validation_data=held_out, validation_batch_size=2000, **arguments
        )

    keras.utils.set_random_seed(seed)
    hypermodel = keras_tuner.HyperModel()
    hypermodel.build, hypermodel.fit = build, fit
    if os.environ["KERASTUNER_TUNER_ID"] != "chief":
        train, held_out = job.data("train"), job.data("validation")
    keras_tuner.Hyperband(hypermodel, "val_loss", job.epochs, job.factor, seed=seed).search(verbose=0)


if "KERASTUNER_TUNER_ID" in os.environ:
    search()
else:
    launch()
