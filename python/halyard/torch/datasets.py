"""Reads batches from a map-style data set, with randomness that follows from the job."""

import contextlib
import hashlib
import random
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy
import torch
from torch.utils.data import IterableDataset, TensorDataset, default_collate

from halyard._program import BadInput


def seed_generators(seed: int) -> None:
    """Those that dropout and augmentations draw from."""
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(seed)
    random.seed(seed)
    numpy.random.seed(seed >> 32)


@contextlib.contextmanager
def _seeded() -> Iterator[None]:
    states = torch.get_rng_state(), random.getstate(), numpy.random.get_state()
    try:
        seed_generators(0)
        yield
    finally:
        torch.set_rng_state(states[0])
        random.setstate(states[1])
        numpy.random.set_state(states[2])


class Examples:
    def __init__(self, dataset: Any, collate: Callable[[list[Any]], Any] | None) -> None:
        if isinstance(dataset, IterableDataset) or not hasattr(dataset, "__getitem__"):
            raise BadInput(
                "give a data set with __len__ and __getitem__, not a DataLoader: steps may have to be read again"
            )
        if len(dataset) == 0:
            raise BadInput("the data set is empty")
        self._dataset, self._collate = dataset, collate

    def __len__(self) -> int:
        return len(self._dataset)

    def batch(self, indices: torch.Tensor) -> Any:
        if type(self._dataset) is TensorDataset and self._collate is None:
            return [tensor.index_select(0, indices.to(tensor.device)) for tensor in self._dataset.tensors]
        return (self._collate or default_collate)([self._dataset[index] for index in indices.tolist()])

    def fingerprint(self) -> str:
        """Of its length and a few examples: enough to tell that two processes have drawn different data."""
        digest = hashlib.sha256(str(len(self)).encode())
        with _seeded():
            for index in numpy.linspace(0, len(self) - 1, 8).astype(int).tolist():
                for part in _leaves(self._dataset[index]):
                    digest.update(part)
        return digest.hexdigest()[:16]


def _leaves(value: Any) -> Iterator[bytes]:
    if isinstance(value, (Mapping, list, tuple)):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(item)
    elif isinstance(value, (torch.Tensor, numpy.ndarray, numpy.generic)):
        flat = value.reshape(-1)
        yield from _leaves(flat[:: max(1, len(flat) // 32)].tolist())
    elif isinstance(value, float):
        # Hosts' processors may differ in the last bits of a transform.
        yield f"{value:.1e}".encode()
    elif isinstance(value, (str, bytes, int)):
        yield repr(value).encode()
