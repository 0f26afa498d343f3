"""srun and sbatch, on a real Slurm of two nodes that share a home folder."""
import os

import pytest

from machines import JOB, assert_matches_local_run, connected, read_json, roles_of
from scripts import assert_fitted_once, script_command
from support import HALYARD, debian, eventually

CONFIG = """ClusterName=test
SlurmctldHost=node08
SlurmUser=root
StateSaveLocation=/run/state
SlurmdSpoolDir=/run/spool
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
ReturnToService=2
MailProg=/bin/true
NodeName=node[08-09] CPUs=4
PartitionName=all Nodes=ALL Default=YES
"""


@pytest.fixture
def slurm(box):
    debian("munge", "slurm-client", "slurmctld", "slurmd")
    nodes = connected(box, "node08", "node09")
    (box.folder / "slurm.conf").write_text(CONFIG)
    (box.folder / "munge.key").write_bytes(os.urandom(128))
    (box.folder / "munge.key").chmod(0o600)
    box.environment["SLURM_CONF"] = str(box.folder / "slurm.conf")
    for node in nodes:
        node.run("mkdir", "/run/munge", "/run/state", "/run/spool")
        node.run("/usr/sbin/munged", "--force", f"--key-file={box.folder}/munge.key", "--log-file=/run/munge/log",
                 "--seed-file=/run/munge/seed")
    nodes[0].start("/usr/sbin/slurmctld", "-D")
    eventually(lambda: nodes[0].listens(6817))
    for node in nodes:
        node.start("/usr/sbin/slurmd", "-D")
    eventually(lambda: nodes[0].run("sinfo", "--noheader", "--format=%D %t").strip() == "2 idle")
    return nodes[0]


def test_srun_gives_each_task_a_role(box, slurm):
    for name, placement in (("block", ["--nodes=2"]), ("cyclic", ["--nodes=2", "--distribution=cyclic"])):
        slurm.run("srun", "--ntasks=5", *placement, HALYARD, "run", *JOB, f"--job_dir={name}", "topology.ps=2",
                  "topology.workers=2")
        roles = roles_of(slurm.home / name)
        assert [role for role, _ in roles] == ["chief", "ps", "ps", "worker", "worker"]
        assert {host for _, host in roles} == {"node08", "node09"}
        assert_matches_local_run(box, slurm.home / name)


def test_every_task_trains_if_the_job_has_no_topology(box, slurm):
    slurm.run("srun", "--nodes=2", "--ntasks=2", HALYARD, "run", *JOB, "--job_dir=out")
    assert roles_of(slurm.home / "out") == [("chief", "node08"), ("worker", "node08"), ("worker", "node09")]
    assert_matches_local_run(box, slurm.home / "out")


def test_a_batch_script_runs_alone_and_then_two_steps_side_by_side(box, slurm):
    run = " ".join([HALYARD, "run", *JOB])
    (slurm.home / "script").write_text(f"""#!/bin/sh -e
        {run} --job_dir=alone
        for name in a b; do srun --overlap --nodes=1 --ntasks=2 --nodelist=node08 {run} --job_dir=$name & done
        wait""")
    slurm.run("sbatch", "--wait", "--nodes=2", "--ntasks=4", "script")
    for name in ("alone", "a", "b"):
        assert read_json(slurm.home / name / "result.json")["status"] == "done"
        assert_matches_local_run(box, slurm.home / name)


def test_every_task_exits_2_for_a_bad_job(slurm):
    output = slurm.run("srun", "--nodes=2", "--ntasks=3", HALYARD, "run", *JOB, "training.epohcs=1", status=2)
    assert output.count('did you mean "epochs"') == 3


def test_srun_starts_a_pytorch_script(box, slurm, wheel_home):
    assert_fitted_once(slurm.run("srun", "--nodes=2", "--ntasks=2", *script_command(box, wheel_home)))
    assert roles_of(slurm.home / "out") == [("chief", "node08"), ("worker", "node08"), ("worker", "node09")]
