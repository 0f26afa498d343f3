#!/usr/bin/env python3
"""Times a link's pushes and pulls between two network namespaces, beside raw TCP and plain gRPC. It needs root."""

import argparse
import contextlib
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator

from harness import built, print_head, print_row
from namespaces import Host, connected_hosts

SIZES = {"4 KiB": 4 << 10, "64 KiB": 64 << 10, "1 MiB": 1 << 20, "4 MiB": 4 << 20, "64 MiB": 64 << 20, "1 GiB": 1 << 30}


@contextlib.contextmanager
def timer(server: Host, client: Host, kind: str) -> Iterator[Callable[[str, int], float]]:
    """A function from a transfer's name and bytes to its GB/s. Each kind has its own processes, since Halyard changes
    settings of gRPC and malloc for a whole process."""
    program, pipe = built("tools/bench:bandwidth"), subprocess.PIPE
    with (
        server.running(program, f"serve-{kind}", server.address, *SIZES.values()),
        subprocess.Popen(client.command(program, f"time-{kind}", server.address), stdin=pipe, stdout=pipe) as process,
    ):

        def rate(transfer: str, size: int) -> float:
            assert process.stdin and process.stdout
            process.stdin.write(f"{transfer} {size}\n".encode())
            process.stdin.flush()
            return float(process.stdout.readline() or sys.exit(f"{transfer} failed")) / 1e9

        yield rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    with connected_hosts(2) as (server, client), contextlib.ExitStack() as running:
        plain, link = (running.enter_context(timer(server, client, kind)) for kind in ("plain", "link"))
        print_head("GB/s for", "Raw TCP", "Plain gRPC", "Push", "Pull")
        for name, size in SIZES.items():
            # The first round brings in the pages.
            _, *rounds = (
                [plain("tcp", size), plain("grpc", size), link("push", size), link("pull", size)]
                for _ in range(1 + options.rounds)
            )
            tcp, grpc, *own = map(statistics.median, zip(*rounds))
            print_row(name, f"{tcp:.2f}", f"{grpc:.2f}", *(f"{rate:.2f} ({rate / grpc:.2f}×)" for rate in own))


if __name__ == "__main__":
    main()
