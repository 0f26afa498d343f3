"""Hosts of the benchmark's own making: network namespaces on one bridge, with no way out. It needs root."""

import contextlib
import os
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass

from harness import output_of


@dataclass
class Host:
    namespace: str
    address: str

    def command(self, *words: object) -> list[str]:
        return ["ip", "netns", "exec", self.namespace, *map(str, words)]

    @contextlib.contextmanager
    def running(self, *words: object) -> Iterator[None]:
        with subprocess.Popen(self.command(*words), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            try:
                yield
            finally:
                process.kill()


@contextlib.contextmanager
def connected_hosts(count: int) -> Iterator[list[Host]]:
    switch, *hosts = (Host(f"halyard-{os.getpid()}-{n}", f"10.0.0.{n}") for n in range(count + 1))

    def ip(host: Host, words: str) -> None:
        output_of("ip", "-n", host.namespace, *words.split())

    with contextlib.ExitStack() as undo:
        for host in (switch, *hosts):
            output_of("ip", "netns", "add", host.namespace)
            undo.callback(output_of, "ip", "netns", "delete", host.namespace)
        ip(switch, "link add switch up type bridge")
        for number, host in enumerate(hosts):
            ip(switch, f"link add port{number} up master switch type veth peer wire netns {host.namespace}")
            ip(host, f"address add {host.address}/24 dev wire")
            ip(host, "link set wire up")
            ip(host, "link set lo up")
        yield hosts
