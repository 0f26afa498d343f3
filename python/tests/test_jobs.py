"""halyard.run and halyard.tune."""

import io
import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import numpy
import pandas
import pytest
from conftest import EXAMPLES, eventually, finish, start, step_of

import halyard

DRAW = numpy.random.default_rng(0)
X = DRAW.normal(size=(600, 4)).astype("float32")
Y = (X[:, 0] + X[:, 1] > 0).astype("int64")
JOB = {
    "data": {"train": (X[:500], Y[:500]), "validation": (X[500:], Y[500:])},
    "model": {
        "layers": [{"name": "out", "dense": {"units": 2, "activation": "softmax"}}],
        "loss": "sparse_categorical_crossentropy",
        "metrics": ["accuracy"],
    },
    "optimizer": {"type": "adam", "learning_rate": 0.05},
    "training": {"epochs": numpy.int64(5)},
}
ENDLESS = """
    import halyard, numpy
    try:
        halyard.run({"data": {"train": (numpy.eye(4), numpy.arange(4))}, "optimizer": "sgd",
                     "training": {"epochs": 1e9},
                     "model": {"layers": [{"dense": {"units": 1}}], "loss": "mse"}}, job_dir="out")
    except KeyboardInterrupt:
        print("caught")
"""


def test_arrays_train_and_the_result_predicts_with_its_weights(capsys):
    result = halyard.run(JOB)
    assert "val_accuracy" in capsys.readouterr().out
    assert result.metrics["val_accuracy"] > 0.9
    assert result.history[-1]["step"] == result.summary["steps"] == 80
    weights = result.weights()
    logits = X @ weights["out/kernel"] + weights["out/bias"]
    predicted = result.predict(X)
    numpy.testing.assert_array_equal(predicted["prediction"], logits.argmax(1))
    numpy.testing.assert_allclose(
        predicted["probability_1"], 1 / (1 + numpy.exp(logits[:, 0] - logits[:, 1])), atol=1e-5
    )


def test_the_same_call_finds_its_job_and_other_data_starts_another(capsys):
    first = halyard.run(JOB, quiet=True)
    assert capsys.readouterr().out == ""
    assert halyard.run(JOB).job_dir == first.job_dir
    assert "already finished" in capsys.readouterr().out
    assert halyard.run(JOB, {"data.train": (X[:500], 1 - Y[:500])}).metrics["val_accuracy"] < 0.1


def test_a_file_a_dict_and_a_frame_give_what_the_command_gives(home):
    subprocess.run(
        [sys.executable, "-m", "halyard", "run", f"--job={EXAMPLES}/table.json", "--job_dir=command"], check=True
    )
    expected = halyard.Result("command")
    frame = pandas.read_csv(EXAMPLES / "customers.csv")
    job = json.loads((EXAMPLES / "table.json").read_text())
    del job["$schema"]
    (home / "customers.csv").write_bytes((EXAMPLES / "customers.csv").read_bytes())
    for result in (halyard.run(EXAMPLES / "table.json"), halyard.run(job), halyard.run(job, {"data.train": frame})):
        assert result.metrics == expected.metrics
    assert pandas.DataFrame(expected.predict(frame)).equals(pandas.DataFrame(expected.predict("customers.csv")))


def test_a_study_has_trials_for_pandas():
    space = {"optimizer.learning_rate": halyard.log_uniform(1e-4, 0.1)}
    result = halyard.run({**JOB, "tune": {"max_trials": 5, "space": space}})
    trials = pandas.DataFrame(result.trials).set_index("id")
    assert len(trials) == 5
    best = trials.loc[result.summary["best"]["id"]]
    assert best["parameters.optimizer.learning_rate"] == result.best_parameters["optimizer.learning_rate"]
    assert len(result.predict(X[:3])["prediction"]) == 3 and result.history


def test_errors_are_exceptions_with_the_commands_messages():
    with pytest.raises(halyard.BadInput, match=r'^training.epoch: unknown field; did you mean "epochs"'):
        halyard.run(JOB, {"training.epoch": 1})
    with pytest.raises(halyard.Failed, match="NaN or infinite at step"):
        halyard.run(JOB, {"optimizer": {"type": "sgd", "learning_rate": 1e38}, "data.train": (X * 1e30, Y)})


def test_ctrl_c_saves_the_work_and_raises():
    process = start(ENDLESS)
    eventually(lambda: step_of("out"))
    process.send_signal(signal.SIGINT)
    assert "caught" in finish(process)
    assert halyard.Result("out").summary["status"] == "interrupted"
    assert halyard.Result("out").weights()


def test_a_caller_that_is_told_to_stop_waits_for_the_checkpoint():
    process = start(ENDLESS)
    eventually(lambda: step_of("out"))
    process.terminate()
    process.wait()
    assert halyard.Result("out").summary["status"] == "interrupted"
    finish(process, -signal.SIGTERM)


def test_a_killed_caller_leaves_no_job_running():
    process = start(ENDLESS)
    eventually(lambda: step_of("out"))
    process.kill()
    finish(process, -signal.SIGKILL)
    eventually(lambda: Path("out/result.json").exists())


def test_a_terminal_gets_a_progress_bar(monkeypatch):
    ours, theirs = pty.openpty()

    class Terminal(io.StringIO):
        def isatty(self):
            return True

        def fileno(self):
            return theirs

    monkeypatch.setattr(sys, "stdout", shown := Terminal())
    halyard.run(JOB, {"training.epochs": None, "training.max_seconds": 1, "data.validation": None})
    os.close(ours)
    assert "=>" in shown.getvalue()


def test_a_function_is_tuned_with_rungs_and_checkpoints():
    target = 0.3

    def descend(trial):
        saved = trial.checkpoint_dir / "epochs"
        assert trial.budget_done == (int(saved.read_text()) if saved.exists() else 0)
        saved.write_text(str(trial.budget))
        print("no end of line", end="")
        if trial["kind"] == "broken":
            raise ValueError("this trial fails alone")
        return {"loss": numpy.float32(abs(trial["x"] - target) + 1 / trial.budget), "pid": os.getpid()}

    result = halyard.tune(
        descend, {"x": halyard.uniform(0, 1), "kind": ["a", "b", "c", "broken"]}, epochs=9, max_trials=20
    )
    assert abs(result.best_parameters["x"] - target) < 0.1
    assert result.metrics["loss"] == pytest.approx(abs(result.best_parameters["x"] - target) + 1 / 9)
    assert result.metrics["pid"] != os.getpid()
    assert {1, 9} <= {trial["epochs"] for trial in result.trials}
    assert all((trial["status"] == "failed") == (trial["parameters.kind"] == "broken") for trial in result.trials)
    assert (result.job_dir / "report.html").exists()


def test_a_changed_function_is_a_new_study():
    def study(sign):
        return halyard.tune(
            lambda trial: sign * trial["n"],
            {"n": halyard.integer(1, 3)},
            objective="score",
            direction="maximize",
            search={"grid": {}},
        )

    assert study(1).best_parameters == {"n": 3}
    assert study(-1).best_parameters == {"n": 1}
    assert study(1).job_dir == study(1).job_dir
