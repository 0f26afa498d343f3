"""optuna_study.py JOB SEED: multivariate TPE with successive halving, in processes that share the decoded data."""

import multiprocessing
import sys

import optuna
import torch
import torch.nn.functional as F
from job_file import BATCH, DROPOUT, RATE, UNITS, Study, report
from optuna.storages.journal import JournalFileBackend
from torch import nn

job, seed = Study(sys.argv[1]), int(sys.argv[2])
torch.set_num_threads(1)
torch.set_flush_denormal(True)
images, labels, held_images, held_labels = map(torch.from_numpy, (*job.data("train"), *job.data("validation")))


def objective(trial: optuna.Trial) -> float:
    units = trial.suggest_int(UNITS, job.units["min"], job.units["max"], step=job.units["step"])
    dropout = trial.suggest_float(DROPOUT, job.dropout["min"], job.dropout["max"])
    rate = trial.suggest_float(RATE, job.rate["min"], job.rate["max"], log=True)
    batch = trial.suggest_categorical(BATCH, job.batches)
    model = nn.Sequential(nn.Linear(images.shape[1], units), nn.ReLU(True), nn.Dropout(dropout), nn.Linear(units, 10))
    optimizer = torch.optim.Adam(model.parameters(), rate, fused=True)
    for epoch in range(1, job.epochs + 1):
        model.train()
        for rows in torch.randperm(len(labels)).split(batch):
            optimizer.zero_grad()
            F.cross_entropy(model(images.index_select(0, rows)), labels.index_select(0, rows)).backward()
            optimizer.step()
        with torch.inference_mode():
            loss = F.cross_entropy(model.eval()(held_images), held_labels).item()
        report(loss)
        trial.report(loss, epoch)
        if trial.should_prune():
            raise optuna.TrialPruned
    return loss


def open_study(worker: int) -> optuna.Study:
    return optuna.create_study(
        study_name="study",
        storage=optuna.storages.JournalStorage(JournalFileBackend("journal.log")),
        sampler=optuna.samplers.TPESampler(multivariate=True, constant_liar=True, seed=100 * seed + worker),
        pruner=optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=job.factor),
        load_if_exists=True,
    )


def work(worker: int) -> None:
    torch.manual_seed(100 * seed + worker)
    open_study(worker).optimize(objective, callbacks=[optuna.study.MaxTrialsCallback(job.trials, states=None)])


optuna.logging.set_verbosity(optuna.logging.ERROR)
open_study(0).enqueue_trial(job.first)
with multiprocessing.get_context("fork").Pool(job.parallel) as pool:
    pool.map(work, range(job.parallel))
