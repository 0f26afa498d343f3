"""Several machines on one: each has its own network, name, processes, /run and home, and none can reach the outside."""
import functools
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from support import HALYARD, ROOT, debian, eventually

# With its slots and threads fixed, it ends with the same bits on any cluster.
SETTINGS = ["training.slots=2", "topology.threads_per_replica=1", "topology.gpus_per_worker=0",
            "topology.min_shard_bytes=1"]
JOB = [f"--job={ROOT}/examples/table.json", *SETTINGS]


class Machine:
    def __init__(self, box, name, address=None):
        self.box, self.name, self.address = box, name, address
        self.home = box.folder / name
        self.home.mkdir()
        # Ending it ends all that the machine runs, daemons included.
        self.holder = box.start(
            "unshare", "--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-ec",
            """hostname "$0"; ip link set lo up; mount -t tmpfs none /run
            mount --bind hosts /etc/hosts; mount --bind resolv.conf /etc/resolv.conf
            echo ready; sleep infinity & wait""", name)
        eventually(lambda: "ready" in self.holder.output() or self.holder.poll() is not None)
        if self.holder.poll() is not None:
            pytest.skip(f"cannot make namespaces: {self.holder.output()}")
        self.pid = int(Path(f"/proc/{self.holder.pid}/task/{self.holder.pid}/children").read_text())

    def start(self, *words, env=None, **options):
        return self.box.start("nsenter", f"--target={self.pid}", "--net", "--uts", "--pid", "--mount",
                              "env", f"--chdir={self.home}", *words, env={"HOME": str(self.home), **(env or {})},
                              **options)

    def run(self, *words, status=0, **options):
        return self.start(*words, **options).finish(status)

    def listens(self, port):
        return bool(self.run("ss", "-Hltn", f"sport = :{port}").strip())

    def processes(self):
        return self.run("ps", "-eo", "pid,stat,args").splitlines()

    def signal(self, number, process):
        """Sends a signal to the program that `start` returned."""
        os.kill(int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()), number)
        # nsenter stops along with it.
        if number == signal.SIGCONT:
            process.send_signal(number)


def connected(box, *names):
    """Machines on one switch, which know each other by name. A dotted name's first part is the host's own."""
    debian("iproute2", "procps", "util-linux")
    addresses = {name: f"10.0.0.{number}" for number, name in enumerate(names, 1)}
    (box.folder / "hosts").write_text("127.0.0.1 localhost\n" + "".join(f"{a} {n}\n" for n, a in addresses.items()))
    (box.folder / "resolv.conf").write_text("nameserver 127.0.0.1\n")
    switch = Machine(box, "switch")
    switch.run("ip", "link", "add", "switch", "up", "type", "bridge")
    machines = [Machine(box, name.split(".")[0], address) for name, address in addresses.items()]
    for number, machine in enumerate(machines):
        subprocess.run(["ip", "link", "add", f"port{number}", "netns", str(switch.pid), "type", "veth",
                        "peer", "wire", "netns", str(machine.pid)], check=True)
        switch.run("ip", "link", "set", f"port{number}", "up", "master", "switch")
        machine.run("sh", "-ec", f"ip address add {machine.address}/24 dev wire; ip link set wire up")
    return machines


def serve_ssh(box, machines):
    """Starts a real sshd on each, and returns the command that logs in to them."""
    debian("openssh-client", "openssh-server")
    keys = box.folder / "keys"
    keys.mkdir()
    for name in ("host", "user"):
        box.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", keys / name)
    (keys / "known").write_text("* " + (keys / "host.pub").read_text())
    (keys / "config").write_text(f"IdentityFile {keys}/user\nIdentitiesOnly yes\nUserKnownHostsFile {keys}/known\n")
    for machine in machines:
        (keys / machine.name).write_text(
            f"HostKey {keys}/host\nAuthorizedKeysFile {keys}/user.pub\nStrictModes no\nPasswordAuthentication no\n"
            f"SetEnv HOME={machine.home}\nSubsystem sftp internal-sftp\n")
        machine.run("mkdir", "/run/sshd")
        machine.start(shutil.which("sshd", path="/usr/sbin"), "-D", "-e", "-f", keys / machine.name)
        eventually(functools.partial(machine.listens, 22))
    return f"ssh -F {keys}/config"


def read_json(path):
    return json.loads(path.read_text()) if path.exists() else None


def logged_step(job_folder):
    log = job_folder / "metrics.jsonl"
    lines = log.read_text().split("\n")[:-1] if log.exists() else []
    return json.loads(lines[-1])["step"] if lines else 0


def roles_of(job_folder):
    return sorted((role["role"], role["host"]) for role in read_json(job_folder / "roles.json"))


def assert_matches_local_run(box, job_folder, *settings):
    """Expects the bits of the same job, run on this machine for as many steps."""
    steps = read_json(job_folder / "result.json")["steps"]
    assert steps > 0
    local = box.folder / f"local-{steps}"
    box.run(HALYARD, "run", *JOB, *settings, f"--job_dir={local}", "training.epochs=null",
            f"training.max_steps={steps}", "evaluation.every_steps=1000000")
    box.run(HALYARD, "ckpt", "diff", local, job_folder)
