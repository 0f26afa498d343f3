"""What the tests of this folder share: installers, processes and waits."""
import hashlib
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
HALYARD = os.environ["HALYARD"]
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "halyard"


def _install(what, *words):
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True)
    if done.returncode != 0:
        pytest.skip(f"cannot install {what}: {done.stderr[-300:]}")


def _setup(function, *words):
    _install(" ".join(words), "bash", "-ec", 'source "$0"; "$@"', ROOT / "tools/build/setup.sh", function, *words)


def debian(*packages):
    """Installs Debian packages, or skips the test."""
    _setup("install_packages", *packages)


def conda_forge(name, version):
    """The folder of a conda-forge package's programs, or skips the test."""
    _setup("install_from_conda_forge", name, version)
    return CACHE / f"{name}-{version}/bin"


def pypi(*requirements):
    """The folder of programs of a virtual environment with these packages, or skips the test."""
    home = CACHE / ("venv-" + hashlib.sha256(" ".join(requirements).encode()).hexdigest()[:12])
    if not (home / ".complete").exists():
        _install("a virtual environment", "/usr/bin/python3", "-m", "venv", "--clear", home)
        _install(" ".join(requirements), home / "bin/pip", "install", "--quiet", *requirements)
        (home / ".complete").touch()
    return home / "bin"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def eventually(holds, seconds=120):
    """Polls until `holds` returns something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (value := holds()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


class Process(subprocess.Popen):
    """A program in a process group of its own, with both of its streams in a file."""

    def __init__(self, words, log, **options):
        self.log = log
        options.setdefault("stdin", subprocess.DEVNULL)
        with open(log, "wb") as out:
            # It ends with pytest, even if that is killed.
            super().__init__(["setpriv", "--pdeathsig=KILL", *map(str, words)], stdout=out, stderr=out,
                             start_new_session=True, **options)

    def output(self):
        return self.log.read_text(errors="replace")

    def finish(self, status=0, seconds=400):
        """Expects this exit status, and returns the output."""
        assert self.wait(seconds) == status, self.output()
        return self.output()

    def end(self):
        if self.poll() is None:
            os.killpg(self.pid, signal.SIGKILL)
            self.wait()


class Sandbox:
    """A test's folder, which is also the home of the programs that it starts. They inherit only PATH."""

    def __init__(self, folder):
        self.folder = folder
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "LANG": "C.UTF-8"}
        self._processes = []
        (folder / "logs").mkdir()

    def start(self, *words, env=None, **options):
        options.setdefault("cwd", self.folder)
        log = self.folder / "logs" / f"{len(self._processes)}-{Path(words[0]).name}"
        self._processes.append(Process(words, log, env={**self.environment, **(env or {})}, **options))
        return self._processes[-1]

    def run(self, *words, status=0, **options):
        return self.start(*words, **options).finish(status)

    def halyard(self, *words, **options):
        return self.run(HALYARD, *words, **options)

    def close(self):
        for process in reversed(self._processes):
            process.end()
