"""Builds the wheel: Bazel compiles, hatchling packs, and auditwheel adds the system's libraries, renamed."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import hatchling.build
from hatchling.build import build_sdist  # noqa: F401

# A machine with a GPU has these, in the versions that its driver needs.
NVIDIA_LIBRARIES = ["libcuda.so*", "libcudart*", "libcublas*", "libcudnn*", "libnvrtc*"]


def build_wheel(wheel_directory: str, config_settings: Any = None, metadata_directory: Any = None) -> str:
    # pip's isolation is for this script, not for the tools that the build runs.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    try:
        subprocess.run(["./bazelw", "build", "//python:native"], check=True, env=environment)
    finally:
        subprocess.run(["./bazelw", "shutdown"], check=False, env=environment)
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder, hatchling.build.build_wheel(folder, config_settings))
        repaired = Path(folder, "repaired")
        subprocess.run(
            [
                sys.executable,
                "-m",
                "auditwheel",
                "repair",
                f"--wheel-dir={repaired}",
                plain,
                *(f"--exclude={pattern}" for pattern in NVIDIA_LIBRARIES),
            ],
            check=True,
        )
        (wheel,) = repaired.iterdir()
        Path(wheel_directory, wheel.name).write_bytes(wheel.read_bytes())
        return wheel.name
