"""The Python package, installed from a git URL into an environment that has never seen the checkout."""

import os

import pytest

from machines import read_json
from support import ROOT, Sandbox, pypi

TRAINS = """
import importlib, sys
for name in sys.argv[1:]:
    module = importlib.import_module(name)
    if name == "halyard.torch":  # Loads its library.
        module.Embedding(2)(sys.modules["torch"].tensor([1]))
import tensorflow, torch
from halyard.torch import Trainer
torch.manual_seed(0)
model = torch.nn.Linear(1, 1)
trainer = Trainer(model, torch.optim.SGD(model.parameters(), 0.2), cluster="grpc.json")
for (x,) in trainer.batches(torch.utils.data.TensorDataset(torch.randn(64, 1)), 16, epochs=10):
    assert tensorflow.train.Example.FromString(b"") is not None and int(tensorflow.constant(1) + 1) == 2
    loss = (model(x) - 3 * x).square().mean()
    loss.backward()
    trainer.step(loss)
assert abs(model.weight.item() - 3) < 0.01
"""


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    box = Sandbox(tmp_path_factory.mktemp("wheel"))
    try:
        box.run("/usr/bin/python3", "-m", "venv", "venv")
        box.start(box.folder / "venv/bin/pip", "wheel", "--no-deps", f"git+file://{ROOT}", env=os.environ).finish(
            seconds=3600
        )
        box.run(box.folder / "venv/bin/pip", "install", *box.folder.glob("*.whl"), env=os.environ)
    finally:
        box.close()
    return box.folder / "venv"


def test_an_installed_wheel_brings_the_command(box, environment):
    box.run(environment / "bin/halyard", "run", f"--job={ROOT}/examples/table.json", "--job_dir=out")
    assert read_json(box.folder / "out/result.json")["metrics"]["val_auc"] > 0.85


@pytest.mark.parametrize("order", [["tensorflow", "torch", "halyard.torch"], ["halyard.torch", "tensorflow"]])
def test_an_installed_wheel_trains_beside_tensorflow(box, environment, order):
    (box.folder / "train.py").write_text(TRAINS)
    (box.folder / "grpc.json").write_text("""{"launch": "local", "transport": "grpc",
        "cluster": {"chief": ["localhost:0"], "ps": ["localhost:0"], "worker": ["localhost:0"]}}""")
    box.run(
        pypi("torch", "tensorflow-cpu") / "python",
        "train.py",
        *order,
        env={"PYTHONPATH": str(next(environment.glob("lib/*/site-packages")))},
    )
