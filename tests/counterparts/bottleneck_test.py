"""Jobs that are built to be held up by one thing each. They want a machine that is otherwise idle."""
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support import HALYARD, debian, eventually
from watched import pid_of, read_json, synthetic, write_job

modes = pytest.mark.parametrize("mode", ["sync", "async"])
TWO_WORKERS = {"ps": 1, "workers": 2, "threads_per_replica": 1}
CONVOLUTIONS = [*[{"conv2d": {"filters": 32, "kernel_size": 3, "activation": "relu"}}] * 2,
                {"global_average_pooling2d": {}}]


def job(box, mode, shape, layers, batch, optimizer="sgd", topology=TWO_WORKERS, **data):
    model = {"layers": [*layers, {"dense": {"units": 4, "activation": "softmax"}}],
             "loss": "sparse_categorical_crossentropy"}
    return ["run", "--job_dir=out", write_job(
        box, data={"train": synthetic(1024, shape), **data}, model=model, topology=topology,
        optimizer={"type": optimizer, "learning_rate": 1e-5},
        training={"max_seconds": 2.5, "batch_size": batch, "mode": mode})]


def size_of(file):
    try:
        return file.stat().st_size
    except FileNotFoundError:
        return 0


def verdict(output):
    return output.splitlines()[-1]


@modes
def test_compute(box, mode):
    assert verdict(box.halyard(*job(box, mode, [32, 32, 3], CONVOLUTIONS, 64))).startswith("bottleneck: compute")


def test_compute_with_more_workers_than_cores(box):
    words = job(box, "sync", [32, 32, 3], CONVOLUTIONS, 64, topology={**TWO_WORKERS, "workers": 4})
    line = verdict(box.run("taskset", "-c", min(os.sched_getaffinity(0)), HALYARD, *words))
    assert line.startswith("bottleneck: compute") and "more threads than cores" in line


@modes
def test_input(box, mode):
    words = job(box, mode, [96, 96, 3], [{"flatten": {}}], 64, augment={"resize": {"min": 0.6, "max": 1.5}})
    line = verdict(box.halyard(*words))
    assert line.startswith("bottleneck: input") and "data.augment" in line


def test_input_from_a_disk(box):
    """Read-ahead is thrown away as it comes, as on a machine that is short of memory."""
    words = job(box, "sync", [16384], [], 64, topology={"ps": 1, "workers": 1}, train=synthetic(8192, [16384]),
                max_memory_bytes=0, shuffle_window_bytes=32 << 20)
    chief = box.start(HALYARD, *words, env={"TMPDIR": str(box.folder)})
    eventually((box.folder / "out/roles.json").exists)
    with open(max(Path(f"/proc/{chief.pid}/fd").iterdir(), key=size_of)) as data:
        os.fsync(data.fileno())
        while chief.poll() is None:
            os.posix_fadvise(data.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    line = verdict(chief.finish())
    assert line.startswith("bottleneck: input") and "data.max_memory_bytes" in line


@modes
def test_ps(box, mode):
    words = job(box, mode, [2048], [{"dense": {"units": 2048}}], 2, optimizer="ftrl")
    assert verdict(box.halyard(*words, "optimizer.learning_rate_power=-0.4")).startswith("bottleneck: ps")


@modes
def test_network(box, mode):
    debian("iproute2")
    slow_link = "ip link set lo up mtu 1500 && tc qdisc add dev lo root tbf rate 200mbit burst 64kb latency 200ms"
    if subprocess.run(["unshare", "--net", "sh", "-c", slow_link], capture_output=True).returncode != 0:
        pytest.skip("cannot slow a link down in a network namespace")
    roles = {"chief": ["localhost:0"], "ps": ["localhost:0"], "worker": ["localhost:0"] * 2}
    (box.folder / "cluster.json").write_text(json.dumps({"cluster": roles, "launch": "local", "transport": "grpc"}))
    words = job(box, mode, [256], [{"dense": {"units": 512}}], 256)
    line = verdict(box.run("unshare", "--net", "sh", "-c", f'{slow_link} && exec "$@"', "sh", HALYARD, *words,
                           "--cluster=cluster.json"))
    assert line.startswith("bottleneck: network") and "faster links" in line


@modes
def test_straggler(box, mode):
    chief = box.start(HALYARD, *job(box, mode, [32, 32, 3], CONVOLUTIONS, 64))
    eventually((box.folder / "out/roles.json").exists)
    slow = pid_of(box, "out", "worker", 1)
    while not (box.folder / "out/result.json").exists() and chief.poll() is None:
        for which, seconds in (signal.SIGSTOP, 0.004), (signal.SIGCONT, 0.002):
            try:
                os.kill(slow, which)
            except ProcessLookupError:
                break
            time.sleep(seconds)
    line = verdict(chief.finish())
    assert line.startswith("bottleneck: straggler") and "worker 1 is slower" in line
    result = read_json(box, "out/result.json")
    assert result["bottleneck"] == "straggler" and result["advice"] in line
