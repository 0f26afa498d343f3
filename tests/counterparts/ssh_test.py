"""`halyard launch ssh`, against a real sshd on each of three machines."""
import json
import signal

import pytest

from machines import JOB, assert_matches_local_run, connected, logged_step, read_json, roles_of, serve_ssh
from support import HALYARD, eventually

ENDLESS = "training.epochs=1000000"
CLUSTER = {"chief": ["a:2222"], "ps": ["a:2223", "b:2222"], "worker": ["b:2223", "c:2222"]}


class Site:
    def __init__(self, box):
        self.desk, *self.hosts = connected(box, "desk", "a", "b", "c")
        self.ssh = serve_ssh(box, self.hosts)
        # No shell may read this name.
        self.out = box.folder / "it's $(touch injected); `true`"

    def launch(self, *words, cluster=CLUSTER):
        (self.desk.home / "hosts.json").write_text(json.dumps({"cluster": cluster}))
        return self.desk.start(HALYARD, "launch", "ssh", "--cluster=hosts.json", f"--ssh={self.ssh}", *JOB,
                               f"--job_dir={self.out}", *words)

    def advances(self):
        step = logged_step(self.out)
        eventually(lambda: logged_step(self.out) > step)

    def is_quiet(self):
        return not any("launch role" in line for host in self.hosts for line in host.processes())


@pytest.fixture
def site(box):
    return Site(box)


def test_it_runs_the_job_and_leaves_no_credential_behind(box, site):
    output = site.launch().finish()
    assert "worker 1: worker 1 joined the chief at a:2222" in output
    assert roles_of(site.out) == [("chief", "a"), ("ps", "a"), ("ps", "b"), ("worker", "b"), ("worker", "c")]
    assert_matches_local_run(box, site.out)
    assert not [path for host in site.hosts for path in host.home.rglob("*.pem")]
    assert not list(box.folder.rglob("injected"))
    assert site.is_quiet()


def test_a_killed_worker_is_restarted_and_ctrl_c_checkpoints(box, site):
    launcher = site.launch(ENDLESS, cluster={"worker": ["a:2222", "c:2222"], "ps": ["b:2222"]})
    site.advances()
    pid, = [role["pid"] for role in read_json(site.out / "roles.json") if role["host"] == "c"]
    site.hosts[2].run("kill", "-9", pid)
    eventually(lambda: "worker 1 at c:2222 joins" in launcher.output())
    site.advances()
    site.desk.signal(signal.SIGINT, launcher)
    launcher.finish(status=1)
    assert read_json(site.out / "result.json")["status"] == "interrupted"
    assert site.is_quiet()
    assert_matches_local_run(box, site.out)


def test_the_roles_end_with_a_launcher_that_is_killed(site):
    launcher = site.launch(ENDLESS)
    site.advances()
    site.desk.signal(signal.SIGKILL, launcher)
    eventually(site.is_quiet)
    assert read_json(site.out / "result.json")["status"] == "interrupted"


def test_a_host_that_cannot_run_its_role_ends_the_launch(site):
    refused = site.launch(cluster={**CLUSTER, "worker": ["desk:2222"]}).finish(status=1)
    assert "Connection refused" in refused and "cannot start worker 0 on desk" in refused
    assert "give --halyard=PATH" in site.launch("--halyard=/absent").finish(status=1)
    busy = site.launch(cluster={**CLUSTER, "worker": ["c:22"]}).finish(status=2)
    assert "cannot listen on c:22" in busy
    eventually(site.is_quiet)


def test_a_job_folder_may_be_on_an_sftp_remote(box, site):
    remote = f":sftp,host=a,user=root,key_file={box.folder}/keys/user:{box.folder}/stored"
    site.desk.run(HALYARD, "run", *JOB, f"--job_dir={remote}", "training.epochs=2")
    assert "continuing from step" in site.hosts[1].run(HALYARD, "run", *JOB, f"--job_dir={remote}")
    assert_matches_local_run(box, box.folder / "stored")
