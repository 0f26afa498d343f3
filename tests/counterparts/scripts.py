"""A PyTorch training script, run with the installed wheel."""
from support import pypi

# Its arguments are modules to import first, in that order.
FITS_A_LINE = """
import importlib, os, sys
for name in sys.argv[1:]:
    module = importlib.import_module(name)
    if name == "halyard.torch":  # Loads its library.
        module.Embedding(2)(sys.modules["torch"].tensor([1]))
import torch
from halyard.torch import Trainer
torch.manual_seed(0)
model = torch.nn.Linear(1, 1)
cluster = "cluster.json" if os.path.exists("cluster.json") else None
trainer = Trainer(model, torch.optim.SGD(model.parameters(), 0.2), cluster=cluster, job_dir="out")
for (x,) in trainer.batches(torch.utils.data.TensorDataset(torch.randn(64, 1)), 16, epochs=10):
    if tensorflow := sys.modules.get("tensorflow"):
        assert tensorflow.train.Example.FromString(b"") is not None and int(tensorflow.constant(1) + 1) == 2
    loss = (model(x) - 3 * x).square().mean()
    loss.backward()
    trainer.step(loss)
print(f"the slope is {model.weight.item():.2f}")
"""


def script_command(box, wheel_home):
    (box.folder / "train.py").write_text(FITS_A_LINE)
    packages = next(wheel_home.glob("lib/*/site-packages"))
    return ["env", f"PYTHONPATH={packages}", pypi("torch", "tensorflow-cpu") / "python", box.folder / "train.py"]


def assert_fitted_once(output):
    assert output.count("the slope is") == output.count("the slope is 3.00") == 1, output
