import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

EXAMPLES = Path("examples").absolute()


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Each test has a folder and a home of its own, and must leave no process behind."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    yield tmp_path
    os.chdir("/")
    eventually(lambda: not processes_in(tmp_path), seconds=20)


def processes_in(folder):
    found = []
    for link in Path("/proc").glob("[0-9]*/cwd"):
        try:
            found += [int(link.parent.name)] if link.readlink() == folder else []
        except OSError:
            continue
    return found


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def step_of(job_dir):
    log = Path(job_dir, "metrics.jsonl")
    lines = log.read_text().split("\n")[:-1] if log.exists() else []
    return json.loads(lines[-1])["step"] if lines else 0


def pid_of(job_dir, role, index):
    roles = json.loads(Path(job_dir, "roles.json").read_text())
    return next((each["pid"] for each in roles if (each["role"], each["index"]) == (role, index)), None)


def start(text, *words, name="script.py", environment=None):
    """Writes a script unless `text` is None, and starts it."""
    if text is not None:
        Path(name).write_text(textwrap.dedent(text))
    return subprocess.Popen(
        [sys.executable, name, *words],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env={**os.environ, **(environment or {})},
    )


def finish(process, status=0):
    try:
        output, _ = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == status, output
    return output
