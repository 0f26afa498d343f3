#!/usr/bin/env python3
"""What tuner_search.cc measures, for Optuna's TPE. Run it with an interpreter that has Optuna."""

import json
import math
import statistics
from collections.abc import Callable

import optuna

DEPTHS = [1, 1.2, 3, 3.2]
SCALES = [[10, 3, 17, 3.5, 1.7, 8], [0.05, 10, 17, 0.1, 8, 14], [3, 3.5, 1.7, 10, 17, 8], [17, 8, 0.05, 10, 0.1, 14]]
CENTRES = [
    [1312, 1696, 5569, 124, 8283, 5886],
    [2329, 4135, 8307, 3736, 1004, 9991],
    [2348, 1451, 3522, 2883, 3047, 6650],
    [4047, 8828, 8732, 5743, 1091, 381],
]


def branin(unit: list[float]) -> float:
    x, y, pi = 15 * unit[0] - 5, 15 * unit[1], math.pi
    return (y - 5.1 / (4 * pi * pi) * x * x + 5 / pi * x - 6) ** 2 + 10 * (1 - 1 / (8 * pi)) * math.cos(x) + 10


def hartmann6(unit: list[float]) -> float:
    return -sum(
        depth * math.exp(-sum(scale * (x - centre * 1e-4) ** 2 for x, scale, centre in zip(unit, scales, centres)))
        for depth, scales, centres in zip(DEPTHS, SCALES, CENTRES)
    )


def best(function: Callable[[list[float]], float], dimensions: int, seed: int, multivariate: bool) -> float:
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed, multivariate=multivariate))
    study.optimize(lambda trial: function([trial.suggest_float(f"x{i}", 0, 1) for i in range(dimensions)]), 100)
    return float(study.best_value)


def main() -> None:
    optuna.logging.set_verbosity(optuna.logging.CRITICAL)
    for multivariate in (False, True):
        means = {
            function.__name__: statistics.mean(best(function, dimensions, seed, multivariate) for seed in range(30))
            for function, dimensions in ((branin, 2), (hartmann6, 6))
        }
        print(json.dumps({"optuna": optuna.__version__, "multivariate": multivariate, **means}))


if __name__ == "__main__":
    main()
