"""Runs the `halyard` program, which does all of the work."""

import codecs
import contextlib
import os
import pty
import re
import selectors
import signal
import subprocess
import sys
import termios
import threading
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

NATIVE = Path(__file__).parent / "native"
PROGRAM = NATIVE / "halyard"
KEPT_CHARACTERS = 1 << 18


class Error(Exception):
    """Its message is the command line's."""


class BadInput(Error, ValueError):
    """The job or its data is wrong: exit status 2."""


class Failed(Error, RuntimeError):
    """It failed while running: exit status 1."""


class _Relay:
    """Passes one of the program's streams on to Python's, which a notebook shows, and keeps its end."""

    def __init__(self, name: str, quiet: bool) -> None:
        self.target = None if quiet else getattr(sys, name)
        self.text = ""
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        # The program draws progress bars only on a terminal.
        if self.target is not None and self.target.isatty():
            self.source, self.sink = pty.openpty()
            termios.tcsetwinsize(self.sink, termios.tcgetwinsize(self.target))
        else:
            self.source, self.sink = os.pipe()

    def pump(self) -> bool:
        try:
            data = os.read(self.source, 1 << 16)
        except OSError:  # How a terminal says that its other end is closed.
            return False
        text = self._decoder.decode(data).replace("\r\n", "\n")
        self.text = (self.text + text)[-KEPT_CHARACTERS:]
        if self.target is not None:
            self.target.write(text)
            self.target.flush()
        return bool(data)


@contextlib.contextmanager
def _passing_on_signals(process: "subprocess.Popen[bytes]") -> Iterator[None]:
    """A signal to stop goes to the program, and takes its usual effect here once the block is over."""
    heard: list[int] = []

    def pass_on(number: int, _: object) -> None:
        heard.append(number)
        process.send_signal(number)

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    usual = {number: signal.signal(number, pass_on) for number in numbers}
    try:
        yield
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
    if heard:
        signal.raise_signal(heard[-1])


def call(
    words: Iterable[object],
    *,
    quiet: bool = False,
    files: Iterable[int] = (),
    environment: Mapping[str, str] | None = None,
    folder: Path | None = None,
) -> str:
    """Returns the end of its output. Ctrl-C is raised once it has saved its work, and it ends with this process."""
    output, errors = _Relay("stdout", quiet), _Relay("stderr", quiet)
    variables = {**os.environ, **(environment or {})}
    # It would take the place of the current folder.
    variables.pop("BUILD_WORKING_DIRECTORY", None)
    # The folder of a trial that is killed is removed, so there is nothing to save.
    orphaned = "KILL" if "HALYARD_TRIAL" in variables else "TERM"
    with contextlib.ExitStack() as cleanup, selectors.DefaultSelector() as selector:
        with contextlib.ExitStack() as sinks:
            for relay in (output, errors):
                cleanup.callback(os.close, relay.source)
                sinks.callback(os.close, relay.sink)
                selector.register(relay.source, selectors.EVENT_READ, relay)
            # In a session of its own, so that it hears of a Ctrl-C once, from here.
            process = subprocess.Popen(
                ["setpriv", f"--pdeathsig={orphaned}", str(PROGRAM), *map(str, words)],
                stdin=subprocess.DEVNULL,
                stdout=output.sink,
                stderr=errors.sink,
                pass_fds=list(files),
                cwd=folder,
                env=variables,
                start_new_session=True,
            )
        # After any exception here, too.
        cleanup.callback(process.terminate)
        with _passing_on_signals(process):
            while selector.get_map():
                for key, _ in selector.select():
                    if not key.data.pump():
                        selector.unregister(key.fd)
            process.wait()
    if process.returncode != 0:
        raise (BadInput if process.returncode == 2 else Failed)(_message(errors.text, process.returncode))
    return output.text


def job_folder_in(output: str) -> str | None:
    """Only a chief names it."""
    return next(reversed(re.findall("; results are in (.*)", output)), None)


def _message(errors: str, status: int) -> str:
    if status < 0:
        return f"halyard was ended by {signal.Signals(-status).name}"
    last = re.split(r"^error: ", errors, flags=re.MULTILINE)[-1].strip()
    # A job that was given as a dict has no file that its user knows of.
    return re.sub(r"^/proc/self/fd/\d+( with its overrides)?: ", "", last)
