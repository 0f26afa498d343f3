"""halyard.torch through the loss of roles, and under a launcher."""

import json
import os
import shutil
import signal
import socket
from pathlib import Path

import pytest
import torch
from conftest import eventually, finish, pid_of, start, step_of

import halyard
import halyard.torch

SCRIPT = Path(__file__).absolute().parent / "scripts/endless.py"


def begin(job_dir, steps, mode="sync", transport="automatic", environment=None):
    if not Path(SCRIPT.name).exists():
        shutil.copy(SCRIPT, SCRIPT.name)
    return start(None, job_dir, str(steps), mode, transport, name=SCRIPT.name, environment=environment)


def advance(job_dir):
    step = step_of(job_dir)
    eventually(lambda: step_of(job_dir) > step)


def programs():
    return {int(file.name) for file in Path("programs").iterdir() if Path("/proc", file.name).exists()}


def endure(process, job_dir):
    """Kills a worker, its program alone and a ps, and then interrupts the job. Returns its last step."""
    advance(job_dir)
    for victim in (lambda: pid_of(job_dir, "worker", 1), lambda: min(programs()), lambda: pid_of(job_dir, "ps", 0)):
        # Both must be training now: the loss of a worker that is set aside needs no recovery.
        for file in Path("programs").iterdir():
            file.unlink()
        eventually(lambda: len(programs()) == 2)
        os.kill(victim(), signal.SIGKILL)
        advance(job_dir)
        advance(job_dir)
    assert interrupt(process, job_dir)["recoveries"] >= 3
    return halyard.Result(job_dir).summary["steps"]


def interrupt(process, job_dir):
    process.send_signal(signal.SIGINT)
    finish(process, -signal.SIGINT)
    summary = halyard.Result(job_dir).summary
    assert summary["status"] == "interrupted"
    return summary


def assert_identical(job_dir, other):
    found, expected = halyard.torch.state_dict(job_dir), halyard.torch.state_dict(other)
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        assert torch.equal(found[name], value) if torch.is_tensor(value) else found[name] == value, name


@pytest.mark.parametrize("transport", ["automatic", "grpc"])
def test_a_sync_run_ends_bit_identical_through_kills_and_a_resume(transport):
    before = endure(begin("out", 10**8, transport=transport), "out")
    resumed = begin("out", 10**8, transport=transport)
    eventually(lambda: step_of("out") > before)
    steps = interrupt(resumed, "out")["steps"]
    finish(begin("calm", steps))
    assert_identical("out", "calm")
    assert halyard.torch.state_dict("out")["norm.num_batches_tracked"] == steps


def test_an_async_run_counts_each_example_once_an_epoch_through_kills():
    steps = endure(begin("out", 10**8, mode="async"), "out")
    # Each example takes one from its own entry, in each batch that is applied.
    counts = (-halyard.torch.state_dict("out")["counts"]).round()
    assert counts.sum() == steps * 8
    assert counts.max() - counts.min() <= 1


def test_ranks_under_tf_config_train_as_a_local_cluster_does():
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(3)]
    addresses = [f"127.0.0.1:{listener.getsockname()[1]}" for listener in listeners]
    for listener in listeners:
        listener.close()
    cluster = {"worker": addresses[:2], "ps": addresses[2:]}
    ranks = [
        begin(
            "out",
            60,
            transport="launcher",
            environment={"TF_CONFIG": json.dumps({"cluster": cluster, "task": {"type": role, "index": index}})},
        )
        for role, index in (("ps", 0), ("worker", 1), ("worker", 0))
    ]
    assert ["after the loop" in finish(rank) for rank in ranks] == [False, False, True]
    finish(begin("calm", 60))
    assert_identical("out", "calm")
