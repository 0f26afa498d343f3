#!/usr/bin/env python3
"""Prints keras_reference.json: what Keras 3 makes of two variables in ten updates, for each optimizer and schedule.

Run it with an interpreter that has Keras and TensorFlow. keras_test.cc computes the same inputs.
"""

import json
import math
from typing import Any

import keras

SIZES = {"layer/kernel": 6, "layer/bias": 3}
STEPS = 10

OPTIMIZERS: list[dict[str, Any]] = [
    {"type": "sgd"},
    {"type": "sgd", "momentum": 0.9},
    {"type": "sgd", "momentum": 0.9, "nesterov": True},
    {"type": "adam"},
    {"type": "adam", "learning_rate": 0.1, "beta_1": 0.5, "beta_2": 0.6, "epsilon": 0.01, "amsgrad": True},
    {"type": "adamw", "learning_rate": 0.1},
    {"type": "adamw", "learning_rate": 0.1, "weight_decay": 0.5, "exclude_from_weight_decay": ["bias"]},
    {"type": "adadelta", "learning_rate": 1.0},
    {"type": "adagrad"},
    {"type": "adagrad", "learning_rate": 0.1, "initial_accumulator_value": 0.5, "epsilon": 0.1},
    {"type": "rmsprop"},
    {"type": "rmsprop", "learning_rate": 0.01, "rho": 0.7, "momentum": 0.8},
    {"type": "rmsprop", "learning_rate": 0.01, "centered": True},
    {"type": "rmsprop", "learning_rate": 0.01, "centered": True, "momentum": 0.5},
    {"type": "ftrl"},
    {"type": "ftrl", "learning_rate": 0.3, "l1_regularization_strength": 0.8, "l2_regularization_strength": 0.2},
    {"type": "ftrl", "learning_rate": 0.3, "l2_shrinkage_regularization_strength": 0.1, "beta": 0.5},
    {"type": "ftrl", "learning_rate": 0.3, "learning_rate_power": -0.3},
    {"type": "sgd", "momentum": 0.5, "weight_decay": 2.0, "clipvalue": 0.4},
    {"type": "sgd", "learning_rate": 0.1, "clipnorm": 1.2},
    {"type": "adam", "learning_rate": 0.1, "global_clipnorm": 2.0},
    {"type": "sgd", "learning_rate": 0.1, "schedule": {"piecewise": {"boundaries": [2, 6], "factors": [0.5, 0.1]}}},
    {"type": "sgd", "learning_rate": 0.1, "schedule": {"exponential": {"decay_steps": 3, "decay_rate": 0.5}}},
    {
        "type": "sgd",
        "learning_rate": 0.1,
        "schedule": {"exponential": {"decay_steps": 3, "decay_rate": 0.5, "staircase": True}},
    },
    {"type": "adam", "learning_rate": 0.1, "schedule": {"cosine": {"decay_steps": 7, "alpha": 0.2}}},
    {"type": "adamw", "learning_rate": 0.1, "schedule": {"warmup_steps": 3, "cosine": {"decay_steps": 5}}},
]


def learning_rate(rate: float, schedule: dict[str, Any]) -> Any:
    schedules = keras.optimizers.schedules
    if "piecewise" in schedule:
        pieces = schedule["piecewise"]
        return schedules.PiecewiseConstantDecay(pieces["boundaries"], [rate * f for f in [1, *pieces["factors"]]])
    if "exponential" in schedule:
        return schedules.ExponentialDecay(rate, **schedule["exponential"])
    if warmup := schedule.get("warmup_steps"):
        return schedules.CosineDecay(0.0, warmup_target=rate, warmup_steps=warmup, **schedule["cosine"])
    return schedules.CosineDecay(rate, **schedule["cosine"])


def train(spec: dict[str, Any]) -> list[float]:
    arguments = dict(spec)
    name, excluded = arguments.pop("type"), arguments.pop("exclude_from_weight_decay", None)
    if "schedule" in arguments:
        arguments["learning_rate"] = learning_rate(arguments["learning_rate"], arguments.pop("schedule"))
    optimizer = type(keras.optimizers.get(name))(**arguments)
    if excluded:
        optimizer.exclude_from_weight_decay(var_names=excluded)
    variables = [
        keras.Variable([math.cos(i + size) for i in range(size)], name=path.split("/")[1])
        for path, size in SIZES.items()
    ]
    for step in range(STEPS):
        gradients = [[math.sin(step * (i + 1) + size) + 0.25 for i in range(size)] for size in SIZES.values()]
        optimizer.apply([keras.ops.convert_to_tensor(gradient) for gradient in gradients], variables)
    return [float(f"{value:.8g}") for variable in variables for value in variable.numpy()]


def main() -> None:
    cases = [json.dumps({"optimizer": spec, "variables": train(spec)}) for spec in OPTIMIZERS]
    print(f'{{"keras": "{keras.__version__}", "cases": [\n' + ",\n".join(cases) + "\n]}")


if __name__ == "__main__":
    main()
