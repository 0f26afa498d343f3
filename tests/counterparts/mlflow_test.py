"""Logging to a real MLflow server, which is also killed, frozen and wiped."""
import json
import os
import shutil
import signal
from urllib.parse import urlencode

import pytest

from support import HALYARD, debian, eventually, free_port, listens, pypi
from watched import (ENDLESS, HOSTILE, TUNE, await_progress, fetch, interrupt, pid_of, read_json, records, step_of,
                     synthetic, write_hostile_study, write_job)

# MLflow would otherwise report its use, and fetch a catalogue.
OFFLINE = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true", "MLFLOW_MODEL_CATALOG_URI": "",
           "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "ORT_DISABLE_TELEMETRY": "1"}


class Server:
    def __init__(self, box):
        self.box = box
        self.programs = pypi("mlflow==3.19.0", "onnx", "onnxruntime")
        self.port = free_port()
        self.uri = f"http://127.0.0.1:{self.port}"
        self.flag = f"--mlflow={self.uri}"
        self.store = box.folder / "mlflow"

    def start(self, *flags):
        self.store.mkdir(exist_ok=True)
        self.process = self.box.start(
            self.programs / "mlflow", "server", "--host=127.0.0.1", f"--port={self.port}", "--workers=1",
            f"--backend-store-uri=sqlite:///{self.store}/runs.db", f"--artifacts-destination={self.store}/files",
            *flags, env=OFFLINE)
        eventually(lambda: "Application startup complete" in self.process.output() and listens(self.port))
        return self

    def kill(self):
        self.process.end()
        eventually(lambda: not listens(self.port))

    def get(self, method, **query):
        return fetch(f"{self.uri}/api/2.0/mlflow/{method}?{urlencode(query)}")

    def runs(self, experiment="small"):
        """By name, with their parameters, tags and latest metrics as dictionaries."""
        found = self.get("experiments/get-by-name", experiment_name=experiment)
        reply = found and fetch(f"{self.uri}/api/2.0/mlflow/runs/search",
                                {"experiment_ids": [found["experiment"]["experiment_id"]]})
        runs = [{**run["info"], **{kind: {item["key"]: item["value"] for item in run["data"].get(kind, [])}
                                   for kind in ("params", "tags", "metrics")}} for run in (reply or {}).get("runs", [])]
        assert len({run["run_name"] for run in runs}) == len(runs), "a run was created twice"
        return {run["run_name"]: run for run in runs}

    def history(self, run, metric):
        points = self.get("metrics/get-history", run_id=run["run_id"], metric_key=metric, max_results=25000)
        return sorted((point["step"], point["value"]) for point in points.get("metrics", []))

    def files(self, run, path=""):
        return {file["path"] for file in self.get("artifacts/list", run_id=run["run_id"], path=path).get("files", [])}


@pytest.fixture
def server(box):
    return Server(box).start()


def logged(box, folder, metric):
    return [(line["step"], line[metric]) for line in records(box, folder) if metric in line]


def test_a_run_and_its_model_and_its_continuation(box, server):
    data = {"train": synthetic(2000), "validation": synthetic(500, seed=1), "test": synthetic(100, seed=2)}
    job = ["run", write_job(box, data=data), "--job_dir=out"]
    output = box.halyard(*job, env={"MLFLOW_TRACKING_URI": server.uri})
    run = server.runs()["out"]
    assert f"runs/{run['run_id']}" in output and "warning" not in output
    assert run["status"] == "FINISHED"
    assert run["params"]["optimizer.learning_rate"] == "0.01"
    assert run["params"]["model.layers.hidden.dense.units"] == "32"
    assert server.history(run, "val_loss") == logged(box, "out", "val_loss")
    assert run["metrics"]["test_loss"] == read_json(box, "out/result.json")["metrics"]["test_loss"]
    assert server.files(run) == {"job.json", "result.json", "report.html", "model"}

    box.halyard("ckpt", "export", "out", "--out=exported.onnx")
    script = ("import mlflow, numpy, onnxruntime, sys\n"
              "x = numpy.random.rand(5, 20).astype('float32')\n"
              "[got] = mlflow.pyfunc.load_model(sys.argv[1]).predict(x).values()\n"
              "[wanted] = onnxruntime.InferenceSession('exported.onnx').run(None, {'input': x})\n"
              "assert got.shape == (5, 4) and (got == wanted).all()\n")
    box.run(server.programs / "python", "-c", script, f"runs:/{run['run_id']}/model",
            env={**OFFLINE, "MLFLOW_TRACKING_URI": server.uri})

    assert "warning" not in box.halyard(*job, server.flag, "training.epochs=5")
    run = server.runs()["out"]
    assert (run["params"]["training.epochs"], run["tags"]["training.epochs"]) == ("3", "5")
    assert server.history(run, "val_loss") == logged(box, "out", "val_loss")
    assert len(server.history(run, "val_loss")) == 5


def test_trials_are_nested_runs(box, server):
    box.halyard("run", write_job(box, tune=TUNE), "--job_dir=out", server.flag, env={"MLFLOW_EXPERIMENT_NAME": "a b&c"})
    runs = server.runs("a b&c")
    result = read_json(box, "out/result.json")
    assert len(runs) == 7 and {run["status"] for run in runs.values()} == {"FINISHED"}
    assert runs["out"]["metrics"]["val_loss"] == result["best"]["objective"]
    assert runs["out"]["tags"]["halyard.best_trial"] == str(result["best"]["id"])
    assert "model/model.onnx" in server.files(runs["out"], "model")
    for trial in result["trials"]:
        run = runs[f"trial {trial['id']}"]
        assert run["tags"]["mlflow.parentRunId"] == runs["out"]["run_id"]
        assert float(run["params"]["optimizer.learning_rate"]) == trial["parameters"]["optimizer.learning_rate"]
        assert server.history(run, "val_loss") == logged(box, f"out/trials/{trial['id']}", "val_loss")


def test_users_text_is_logged_and_secrets_are_not(box, server):
    assert "warning" not in box.halyard("run", write_hostile_study(box), "--job_dir=out", server.flag)
    runs = server.runs(HOSTILE)
    assert runs["trial 2"]["status"] == "FAILED" and HOSTILE in runs["trial 2"]["tags"]["halyard.error"]
    assert HOSTILE in runs["trial 0"]["params"].values()
    assert server.history(runs["trial 1"], "loss") == [(1, 2), (2, 1)]
    assert len(runs["trial 1"]["metrics"]) == 3
    stored = [file for file in (server.store / "files").rglob("*") if file.is_file()]
    assert [file.read_text() for file in stored if file.name == "weights"] == ["1"]
    assert "hunter2" not in json.dumps(runs) + "".join(file.read_text() for file in stored)


def test_training_goes_on_through_outages_and_nothing_is_lost_or_doubled(box, server):
    chief = box.start(HALYARD, "run", write_job(box), "--job_dir=out", server.flag, ENDLESS,
                      "evaluation.every_steps=1000000000", "checkpoint.every_seconds=1000")
    eventually(lambda: "loss" in server.runs().get("out", {}).get("metrics", {}))
    os.killpg(server.process.pid, signal.SIGSTOP)
    await_progress(box, "out", lines=8)
    server.kill()
    eventually(lambda: "the job goes on" in chief.output())
    await_progress(box, "out", lines=3)
    server.start()
    eventually(lambda: "has caught up" in chief.output())
    run = server.runs()["out"]
    sent = server.history(run, "loss")
    assert run["status"] == "RUNNING" and sent == logged(box, "out", "loss")[:len(sent)]

    # The run goes back to its start, and must get past what the server has before it sends more.
    os.kill(pid_of(box, "out", "ps"), signal.SIGKILL)
    eventually(lambda: "recovering from the start" in chief.output() and step_of(box, "out") < sent[-1][0])
    furthest = server.history(run, "loss")[-1][0]
    eventually(lambda: step_of(box, "out") > 1.2 * furthest, 300)
    interrupt(chief)
    steps = [step for step, _ in server.history(run, "loss")]
    assert len(steps) == len(set(steps)) and steps[-1] == step_of(box, "out")
    assert server.runs()["out"]["status"] == "KILLED"


def test_a_job_that_ended_in_an_outage_is_sent_by_the_same_command(box):
    server = Server(box)
    job = ["run", write_job(box, tune=TUNE), "--job_dir=out", server.flag]
    assert "the same command again sends the rest" in box.halyard(*job)
    server.start()
    os.killpg(server.process.pid, signal.SIGSTOP)
    assert "no answer" in box.halyard(*job)
    os.killpg(server.process.pid, signal.SIGCONT)
    assert "warning" not in box.halyard(*job)
    assert [run["status"] for run in server.runs().values()] == ["FINISHED"] * 7

    server.kill()
    shutil.rmtree(server.store)
    server.start()
    assert "warning" not in box.halyard(*job, "tune.max_trials=9")
    assert [run["status"] for run in server.runs().values()] == ["FINISHED"] * 10


def test_https_needs_a_certificate_that_is_trusted(box):
    debian("openssl")
    box.run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", "key.pem", "-out", "cert.pem",
            "-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1")
    server = Server(box).start("--uvicorn-opts=--ssl-keyfile key.pem --ssl-certfile cert.pem")
    job = ["run", write_job(box), "--job_dir=out", server.flag.replace("http:", "https:")]
    assert "its certificate is not trusted" in box.halyard(*job)
    assert "warning" not in box.halyard(*job, env={"MLFLOW_TRACKING_SERVER_CERT_PATH": "cert.pem"})
    assert list((server.store / "files").rglob("model.onnx"))
