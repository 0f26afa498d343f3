"""halyard.torch against PyTorch alone. The scripts are in scripts/."""

import json
import shutil
import sys
from pathlib import Path

import pytest
import torch
from conftest import finish, start

import halyard
import halyard.torch

SCRIPTS = Path(__file__).absolute().parent / "scripts"


def run(name, *words, status=0):
    shutil.copy(SCRIPTS / name, name)
    return finish(start(None, *words, name=name), status)


def assert_close(found, expected):
    assert found.keys() == expected.keys()
    torch.testing.assert_close(found, expected, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize(
    "cases",
    [["momentum", "adamw"], ["sgd", "nesterov", "amsgrad", "adagrad"], ["rmsprop", "centered", "adadelta", "doubles"]],
)
def test_two_sync_workers_match_one_process_after_20_steps(cases):
    run("parity.py", *cases)
    for case in cases:
        assert_close(torch.load(f"{case}.halyard.pt"), torch.load(f"{case}.alone.pt"))
        assert_close(halyard.torch.state_dict(case), torch.load(f"{case}.alone.pt"))


def test_an_embedding_matches_pytorchs_sparse_one():
    run("clicks.py")
    found, expected = torch.load("halyard.pt"), torch.load("alone.pt")
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-4)
    assert len(halyard.torch.state_dict("out")["users.ids"]) == json.loads(Path("users.json").read_text())


@pytest.mark.parametrize(
    "mistake, message",
    [
        ("raises", "its program raised ZeroDivisionError"),
        ("breaks", "left the training loop"),
        ("forgets", r"must call trainer.step"),
        ("writes", "must not write to a parameter"),
        ("draws", "seed whatever draws or splits it"),
        ("diverges", "NaN or infinite at step 1"),
        ("lbfgs", "cannot run LBFGS"),
    ],
)
def test_a_mistake_in_the_loop_ends_the_job_and_is_named(mistake, message):
    assert message in run("mistakes.py", mistake, status=1).splitlines()[-1]


def test_a_script_is_a_studys_trial():
    shutil.copy(SCRIPTS / "trial.py", "trial.py")
    result = halyard.run(
        {
            "command": [sys.executable, "trial.py"],
            "training": {"epochs": 4},
            "tune": {
                "objective": "val_loss",
                "search": {"grid": {}},
                "parallel_trials": 1,
                "scheduler": {"successive_halving": {"min_epochs": 2, "factor": 2}},
                "space": {"rate": {"choice": [1e-5, 0.1]}},
            },
        }
    )
    assert result.best_parameters == {"rate": 0.1}
    assert result.metrics["steps"] == 4 * 8 and result.metrics["val_loss"] < 0.01
    assert sorted(trial["epochs"] for trial in result.trials) == [2, 4]
