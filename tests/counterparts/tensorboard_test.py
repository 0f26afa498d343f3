"""A real TensorBoard server reads the events, with each of its two loaders, also while they are written."""
from urllib.parse import urlencode

import pytest

from support import HALYARD, eventually, free_port, pypi
from watched import (ENDLESS, HOSTILE, TUNE, fetch, interrupt, read_json, records, step_of, write_hostile_study,
                     write_job)


class Board:
    def __init__(self, box, logdir, fast):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}/data/plugin"
        box.start(pypi("tensorboard==2.22.0") / "tensorboard", f"--logdir={logdir}", "--host=127.0.0.1",
                  f"--port={port}", f"--load_fast={fast}", "--reload_interval=1", "--samples_per_plugin=scalars=100000")

    def get(self, path, **query):
        return fetch(f"{self.url}/{path}?{urlencode(query)}")

    def scalars(self, tag, run="."):
        return [(step, value) for _, step, value in self.get("scalars/scalars", run=run, tag=tag) or []]

    def shows(self, logged, tag, run="."):
        wanted = [(line["step"], pytest.approx(line[tag], rel=1e-6)) for line in logged if tag in line]
        assert wanted
        return eventually(lambda: self.scalars(tag, run) == wanted, 60)

    def sessions(self):
        """The rows of the HParams dashboard, by run."""
        statuses = [f"STATUS_{name}" for name in ("UNKNOWN", "SUCCESS", "FAILURE", "RUNNING")]
        reply = fetch(f"{self.url}/hparams/session_groups", {"allowedStatuses": statuses, "sliceSize": 100})
        return {group["name"]: group for group in (reply or {}).get("sessionGroups", [])}


@pytest.fixture(params=["true", "false"], ids=["rust", "python"])
def board(request, box):
    return lambda logdir: Board(box, logdir, request.param)


def test_scalars_and_histograms_of_a_run(box, board):
    box.halyard("run", write_job(box), "--job_dir=out")
    board = board("out/tensorboard")
    for tag in "loss", "accuracy", "val_loss", "epoch":
        board.shows(records(box, "out"), tag)
    eventually(lambda: len(board.get("histograms/tags").get(".", [])) == 4)
    _, step, buckets = board.get("histograms/histograms", run=".", tag="hidden/kernel")[-1]
    assert step == 120
    assert sum(count for _, _, count in buckets) == 20 * 32
    shown = next(line for line in box.halyard("ckpt", "show", "out").splitlines() if line.startswith("hidden/kernel "))
    assert f"{buckets[0][0]:.3g}"[:-1] in shown and f"{buckets[-1][1]:.3g}"[:-1] in shown
    assert board.get("distributions/distributions", run=".", tag="hidden/kernel")
    [session] = board.sessions().values()
    assert session["hparams"]["optimizer.learning_rate"] == 0.01


def test_a_running_server_drops_what_a_rollback_undid(box, board):
    # The first run's last checkpoint stays the newest, and the steps that are logged depend on the clock.
    job = ["run", write_job(box), "--job_dir=out", "checkpoint.every_seconds=1000", "evaluation.every_steps=1000000000"]
    box.halyard(*job)
    board = board("out/tensorboard")
    board.shows(records(box, "out"), "loss")
    chief = box.start(HALYARD, *job, ENDLESS)
    eventually(lambda: len(board.scalars("loss")) > 3)
    chief.end()
    undone = records(box, "out")[1:]
    chief = box.start(HALYARD, *job, ENDLESS)
    eventually(lambda: "continuing from step 120" in chief.output() and step_of(box, "out") > undone[-1]["step"])
    interrupt(chief)
    assert {line["step"] for line in undone} - {line["step"] for line in records(box, "out")}
    board.shows(records(box, "out"), "loss")
    board.shows(records(box, "out"), "val_loss")


def test_hparams_of_a_study(box, board):
    box.halyard("run", write_job(box, tune=TUNE), "--job_dir=out")
    board = board("out/tensorboard")
    trials = read_json(box, "out/result.json")["trials"]
    for trial in trials:
        board.shows(records(box, f"out/trials/{trial['id']}"), "val_loss", f"trial-{trial['id']}")
    sessions = board.sessions()
    assert len(sessions) == len(trials) == 6
    for trial in trials:
        row = sessions[f"trial-{trial['id']}"]
        assert row["hparams"] == trial["parameters"]
        assert row["sessions"][0]["status"] == "STATUS_SUCCESS"
        values = {value["name"]["tag"]: value["value"] for value in row["metricValues"]}
        assert values["val_loss"] == pytest.approx(trial["objective"], rel=1e-6)


def test_a_commands_metrics_and_failure(box, board):
    box.halyard("run", write_hostile_study(box), "--job_dir=out")
    board = board("out/tensorboard")
    eventually(lambda: board.scalars(HOSTILE, "trial-1") == [(1, 1), (2, 2)])
    sessions = eventually(lambda: len(board.sessions()) == 3 and board.sessions())
    assert sessions["trial-2"]["sessions"][0]["status"] == "STATUS_FAILURE"
    assert sessions["trial-0"]["hparams"] == {"x": 1, "<b>y</b>": HOSTILE}
