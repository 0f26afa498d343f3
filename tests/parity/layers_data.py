"""The cases of layers_cases.json and their data, which layers_test.cc computes too."""

import json
from importlib import import_module
from pathlib import Path
from typing import Any

np: Any = import_module("numpy")

HERE = Path(__file__).resolve().parent
CASES = json.loads((HERE / "layers_cases.json").read_text())
BATCH = 8
EXAMPLES = 3 * BATCH
PREDICTED = 4

Spec = dict[str, Any]


def noise(name: str, shape: list[int]) -> Any:
    """Multiples of 1/1024 in [-1, 1), from a linear congruential generator that `name` seeds."""
    state = 0
    for byte in name.encode():
        state = (state * 131 + byte) % 2**32
    values = []
    for _ in range(int(np.prod(shape))):
        state = (state * 1664525 + 1013904223) % 2**32
        values.append((state >> 21) / 1024 - 1)
    return np.reshape(values, shape).astype("float32")


def whole_numbers(name: str, shape: list[int], count: int) -> Any:
    return np.floor((noise(name, shape) + 1) / 2 * count).astype("int32")


def features(name: str, spec: Spec) -> Any:
    shape = [EXAMPLES, *spec["shape"]]
    values = whole_numbers(name, shape, spec["ids"]) if "ids" in spec else noise(name, shape)
    if spec.get("padded"):
        # Any step but the second, so that no sequence is empty.
        padding = noise(name + "/padding", shape[:2]) < -0.25
        padding[:, 1] = False
        values[padding] = 0
        if "ids" in spec:
            values[:, 1] = np.maximum(values[:, 1], 1)
    return values
