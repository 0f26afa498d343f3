import os

import pytest

from support import ROOT, Sandbox


@pytest.fixture
def box(tmp_path):
    """A sandbox whose processes end with the test."""
    sandbox = Sandbox(tmp_path)
    yield sandbox
    sandbox.close()


@pytest.fixture(scope="session")
def wheel_home(tmp_path_factory):
    """A clean virtual environment with a wheel of the last commit, built from its git URL."""
    box = Sandbox(tmp_path_factory.mktemp("wheel"))
    pip = box.folder / "venv/bin/pip"
    try:
        box.run("/usr/bin/python3", "-m", "venv", "venv")
        box.start(pip, "wheel", "--no-deps", f"git+file://{ROOT}", env=os.environ).finish(seconds=3600)
        box.run(pip, "install", *box.folder.glob("*.whl"), env=os.environ)
    finally:
        box.close()
    return box.folder / "venv"
