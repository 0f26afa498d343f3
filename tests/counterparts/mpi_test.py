"""The mpirun of Open MPI and of MPICH, on one machine and over ssh on two."""
import pytest

from machines import JOB, assert_matches_local_run, connected, roles_of, serve_ssh
from scripts import assert_fitted_once, script_command
from support import HALYARD, debian

OPEN_MPI = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe"]


@pytest.mark.parametrize("package, mpirun", [("openmpi-bin", OPEN_MPI), ("mpich", ["mpirun.mpich"])])
def test_five_ranks_on_one_machine(box, package, mpirun):
    debian(package, "openssh-client")
    machine, = connected(box, "one")
    machine.run(*mpirun, "-n", 5, HALYARD, "run", *JOB, "--job_dir=out", "topology.ps=2", "topology.workers=2")
    assert [role for role, _ in roles_of(machine.home / "out")] == ["chief", "ps", "ps", "worker", "worker"]
    assert_matches_local_run(box, machine.home / "out")
    assert "did you mean" in machine.run(*mpirun, "-n", 2, HALYARD, "run", *JOB, "training.epohcs=1", status=2)


def test_ranks_on_machines_whose_names_resolve_only_to_loopback(box):
    debian("openmpi-bin")
    first, second = connected(box, "first", "second")
    (box.folder / "hosts").write_text("127.0.0.1 localhost\n127.0.1.1 first second\n")
    ssh = serve_ssh(box, [second])
    first.run(*OPEN_MPI, "--mca", "plm_rsh_agent", ssh, "--host", f"{first.address}:2,{second.address}:1", "-n", 3,
              HALYARD, "run", *JOB, "--job_dir=out", f"--credential={box.folder}/shared.pem", "topology.ps=1")
    assert roles_of(first.home / "out") == [("chief", "first"), ("ps", "first"), ("worker", "first"),
                                            ("worker", "second")]
    assert_matches_local_run(box, first.home / "out")


def test_mpirun_starts_a_pytorch_script(box, wheel_home):
    debian("openmpi-bin", "openssh-client")
    machine, = connected(box, "one")
    assert_fitted_once(machine.run(*OPEN_MPI, "-n", 2, *script_command(box, wheel_home)))
    assert [role for role, _ in roles_of(machine.home / "out")] == ["chief", "worker", "worker"]
