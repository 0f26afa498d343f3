#!/usr/bin/env python3
"""Times training over gRPC between network namespaces, beside TensorFlow's ParameterServerStrategy.

A chief, one ps and two workers each have a namespace, and all share this machine's cores. It needs root.
"""

import argparse
import contextlib
import json
import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness import HERE, add_python_options, halyard, output_of, print_head, print_row, read_json, tf_python
from namespaces import Host, connected_hosts

PORT = 2222
# The peer's own main() knows only loopback.
TF_COORDINATOR = """
import argparse, json, os, sys
peers, workload, seconds, cluster = sys.argv[1:]
sys.path.insert(0, peers)
import tf_peer
options = argparse.Namespace(workload=workload, workers=2, steps_per_call=10, seconds=float(seconds))
tf_peer.coordinate(options, json.loads(cluster))
os._exit(0)
"""


def servers_of(hosts: list[Host]) -> tuple[dict[str, list[str]], list[tuple[Host, str, int]]]:
    ps, *workers = (f"{host.address}:{PORT}" for host in hosts[1:])
    return {"ps": [ps], "worker": workers}, [(hosts[1], "ps", 0), (hosts[2], "worker", 0), (hosts[3], "worker", 1)]


def run_tensorflow(options: argparse.Namespace, hosts: list[Host], workload: str) -> float:
    cluster, servers = servers_of(hosts)
    python, spec = tf_python(options), json.dumps(cluster)
    with contextlib.ExitStack() as running:
        for host, role, index in servers:
            running.enter_context(host.running(python, options.peers / "tf_peer.py", "serve", spec, role, index))
        output = output_of(
            *hosts[0].command(python, "-c", TF_COORDINATOR, options.peers, workload, options.seconds, spec)
        )
    return float(json.loads(output.splitlines()[-1])["examples_per_second"])


def run_halyard(options: argparse.Namespace, hosts: list[Host], workload: str, tls: bool, wire: str) -> float:
    cluster, servers = servers_of(hosts)
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as running:
        folder = Path(name)
        (folder / "cluster.json").write_text(
            json.dumps({"cluster": {"chief": [f"{hosts[0].address}:{PORT}"], **cluster}})
        )
        flags = [f"--cluster={folder}/cluster.json", f"--credential={folder}/credential.pem" if tls else "--insecure"]
        for host, role, index in servers:
            running.enter_context(host.running(halyard(), role, f"--index={index}", *flags))
        output_of(
            *hosts[0].command(
                halyard(),
                "chief",
                *flags,
                f"--job={HERE / workload}.json",
                f"--job_dir={folder}/job",
                "topology.ps=1",
                "topology.gpus_per_worker=0",
                f"training.max_seconds={options.seconds}",
                f"training.wire_precision={wire}",
                *options.set,
            )
        )
        return float(read_json(folder / "job/result.json")["examples_per_second"])


def compare_training(options: argparse.Namespace, hosts: list[Host]) -> None:
    own = partial(run_halyard, options, hosts)
    contenders: dict[str, Callable[[str], float]] = {
        "TF ps": partial(run_tensorflow, options, hosts),
        "Halyard": partial(own, tls=False, wire="float32"),
        "bfloat16 wire": partial(own, tls=False, wire="bfloat16"),
        "TLS": partial(own, tls=True, wire="float32"),
        "TLS, bfloat16 wire": partial(own, tls=True, wire="bfloat16"),
    }
    print_head("Workload", *contenders)
    for workload in options.workloads:
        rounds = [[run(workload) for run in contenders.values()] for _ in range(options.rounds)]
        peer, *rates = map(statistics.median, zip(*rounds))
        print_row(workload, f"{peer:,.0f}", *(f"{rate:,.0f} ({rate / peer:.2f}×)" for rate in rates))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["tiny", "mlp", "ctr"])
    parser.add_argument("--peers", type=Path, required=True, help="the folder with tf_peer.py")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=4)
    parser.add_argument("--set", action="append", default=[], metavar="PATH=VALUE", help="an override for Halyard")
    add_python_options(parser)
    options = parser.parse_args()
    with connected_hosts(4) as hosts:
        compare_training(options, hosts)


if __name__ == "__main__":
    main()
