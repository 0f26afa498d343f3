"""Jobs and helpers for the tests of what a job shows."""
import json
import os
import re
import signal
import urllib.request

from support import eventually

# Text that would be markup, a path or a query if it were not kept as text.
HOSTILE = "</script><img src=x onerror=window.hacked=1>'\"&../é"
TUNE = {
    "max_trials": 6,
    "scheduler": {"successive_halving": {"min_epochs": 1, "factor": 3}},
    "space": {
        "optimizer.learning_rate": {"log_uniform": {"min": 0.0001, "max": 0.1}},
        "model.layers.hidden.dense.activation": {"choice": ["relu", "tanh"]},
    },
}
ENDLESS = "training.epochs=1000000"


def synthetic(examples, shape=(20,), seed=0):
    return {"synthetic": {"examples": examples, "shape": list(shape), "classes": 4, "seed": seed}}


def write_job(box, file="job.json", **sections):
    """A small dense model, but for the sections given. Returns the flag that names it."""
    job = {
        "name": "small",
        "data": {"train": synthetic(2000), "validation": synthetic(500, seed=1)},
        "model": {
            "layers": [{"name": "hidden", "dense": {"units": 32, "activation": "relu"}},
                       {"name": "output", "dense": {"units": 4, "activation": "softmax"}}],
            "loss": "sparse_categorical_crossentropy",
            "metrics": ["accuracy"],
        },
        "optimizer": {"type": "adam", "learning_rate": 0.01},
        "training": {"epochs": 3, "batch_size": 50},
        "topology": {"ps": 1, "workers": 1},
        **sections,
    }
    (box.folder / file).write_text(json.dumps({name: value for name, value in job.items() if value is not None}))
    return f"--job={file}"


def write_hostile_study(box):
    """A study of a command whose name, parameters, metric and error are all hostile. One trial fails."""
    (box.folder / "train.py").write_text(
        "import json, os, sys\n"
        "p = json.loads(os.environ['HALYARD_PARAMETERS'])\n"
        f"if p['x'] == 3: sys.exit({HOSTILE!r})\n"
        "open(os.environ['HALYARD_CHECKPOINT_DIR'] + '/weights', 'w').write(str(p['x']))\n"
        f"for i in 1, 2: print(json.dumps({{'loss': p['x'] / i, {HOSTILE!r}: i, '__proto__': i}}))\n")
    space = {"x": {"choice": [1, 2, 3]}, "<b>y</b>": {"choice": [HOSTILE]}}
    return write_job(box, name=HOSTILE, data=None, model=None, optimizer=None, training=None, topology=None,
                     command={"run": ["python3", "train.py"], "environment": {"KEY": "hunter2"}},
                     tune={"objective": "loss", "search": {"grid": {}}, "space": space})


def read_json(box, path):
    return json.loads((box.folder / path).read_text())


def records(box, folder):
    """The finished lines of a job folder's metrics.jsonl."""
    file = box.folder / folder / "metrics.jsonl"
    return [json.loads(line) for line in file.read_text().split("\n")[:-1]] if file.exists() else []


def step_of(box, folder):
    return max([record["step"] for record in records(box, folder)], default=0)


def await_progress(box, folder, lines=1):
    start = len(records(box, folder))
    eventually(lambda: len(records(box, folder)) >= start + lines)


def pid_of(box, folder, role, index=0):
    return next(entry["pid"] for entry in read_json(box, f"{folder}/roles.json")
                if (entry["role"], entry["index"]) == (role, index))


def interrupt(chief):
    os.kill(chief.pid, signal.SIGINT)
    return chief.finish(1)


def printed_url(process, label):
    return eventually(lambda: re.search(f"{label}: (http\\S+)\n", process.output()))[1]


def fetch(url, body=None):
    """The reply's JSON, or None if there is none yet. It posts a body, and uses no proxy."""
    request = urllib.request.Request(url, body and json.dumps(body).encode(), {"Content-Type": "application/json"})
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as reply:
            return json.load(reply)
    except OSError:
        return None
