#!/usr/bin/env python3
"""Checks the ONNX export of each model in layers_cases.json: in onnxruntime it must predict what Keras did.

It needs `pip install onnx onnxruntime`. If all pass, it writes the files' checksums to layers_onnx.json, so that
layers_test.cc can tell without either package that the exports are still the ones that were checked.
"""

import json
import os
import subprocess
import tempfile
import zlib
from importlib import import_module
from pathlib import Path
from typing import Any

from layers_data import CASES, HERE, PREDICTED, Spec, features

np: Any = import_module("numpy")
onnx: Any = import_module("onnx")
onnxruntime: Any = import_module("onnxruntime")

ROOT = HERE.parent.parent


def check(file: Path, case: Spec, keras_outputs: list[float]) -> float:
    """Returns the largest difference."""
    onnx.checker.check_model(file, full_check=True)
    expected = np.reshape(keras_outputs, [PREDICTED, -1])
    if isinstance(case["loss"], dict) and case["loss"].get("from_logits"):
        odds = np.exp(expected)
        expected = odds / (1 + odds if case["loss"]["type"] == "binary_crossentropy" else odds.sum(1, keepdims=True))
    data = {name: features(name, spec) for name, spec in case["inputs"].items()}
    session = onnxruntime.InferenceSession(file)
    for rows in (1, PREDICTED):
        found = session.run(None, {name: values[:rows] for name, values in data.items()})[0]
        np.testing.assert_allclose(found, expected[:rows], rtol=3e-5, atol=3e-5, err_msg=file.stem)
    return float(np.abs(found - expected).max())


def main() -> None:
    expected = json.loads((HERE / "layers_expected.json").read_text())
    checksums = {"onnxruntime": onnxruntime.__version__}
    subprocess.run([ROOT / "bazelw", "build", "//tests/parity:layers_test"], cwd=ROOT, check=True)
    with tempfile.TemporaryDirectory() as folder:
        # It writes the files whether or not their checksums are the recorded ones.
        subprocess.run([ROOT / "bazel-bin/tests/parity/layers_test", "--gtest_filter=*Onnx*"], cwd=ROOT,
                       env=os.environ | {"TEST_UNDECLARED_OUTPUTS_DIR": folder}, stdout=subprocess.DEVNULL)
        for name, case in CASES.items():
            file = Path(folder) / f"{name}.onnx"
            print(f"{name}: within {check(file, case, expected[name]['before']['outputs']):.1e}")
            checksums[name] = zlib.crc32(file.read_bytes())
    (HERE / "layers_onnx.json").write_text(json.dumps(checksums, indent=1) + "\n")


if __name__ == "__main__":
    main()
