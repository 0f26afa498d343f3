"""Trains and tunes on a parameter-server cluster. docs/python.md is the manual; `halyard.torch` is imported apart."""

from halyard._program import BadInput, Error, Failed
from halyard.jobs import run
from halyard.results import Result
from halyard.trials import Trial, current_trial
from halyard.tuning import integer, log_uniform, tune, uniform

__all__ = [
    "BadInput",
    "Error",
    "Failed",
    "Result",
    "Trial",
    "current_trial",
    "integer",
    "log_uniform",
    "run",
    "tune",
    "uniform",
]
