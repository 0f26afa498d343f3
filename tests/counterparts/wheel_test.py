"""The Python package, installed from a git URL into an environment that has never seen the checkout."""

import pytest

from machines import read_json
from scripts import assert_fitted_once, script_command
from support import ROOT


def test_an_installed_wheel_brings_the_command(box, wheel_home):
    box.run(wheel_home / "bin/halyard", "run", f"--job={ROOT}/examples/table.json", "--job_dir=out")
    assert read_json(box.folder / "out/result.json")["metrics"]["val_auc"] > 0.85


@pytest.mark.parametrize("order", [["tensorflow", "torch", "halyard.torch"], ["halyard.torch", "tensorflow"]])
def test_an_installed_wheel_trains_beside_tensorflow(box, wheel_home, order):
    (box.folder / "cluster.json").write_text("""{"launch": "local", "transport": "grpc",
        "cluster": {"chief": ["localhost:0"], "ps": ["localhost:0"], "worker": ["localhost:0"]}}""")
    assert_fitted_once(box.run(*script_command(box, wheel_home), *order))
