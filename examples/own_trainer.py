"""A program for command_study.json to tune: gradient descent in a narrow valley."""

import json
import os
from pathlib import Path

CURVATURES = [1.0, 20.0]

parameters = json.loads(os.environ["HALYARD_PARAMETERS"])
saved = Path(os.environ["HALYARD_CHECKPOINT_DIR"]) / "state.json"
state = json.loads(saved.read_text() if saved.exists() else '{"epoch": 0, "x": [1, 0.02], "velocity": [0, 0]}')

while state["epoch"] < float(os.environ["HALYARD_BUDGET"]):
    for i, curvature in enumerate(CURVATURES):
        gradient = curvature * state["x"][i]
        state["velocity"][i] = parameters["momentum"] * state["velocity"][i] - parameters["rate"] * gradient
        state["x"][i] += state["velocity"][i]
    state["epoch"] += 1
    loss = sum(curvature * x * x for curvature, x in zip(CURVATURES, state["x"])) / 2
    print(json.dumps({"epoch": state["epoch"], "loss": loss}))

saved.write_text(json.dumps(state))
