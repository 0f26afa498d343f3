"""Trains a PyTorch model on Halyard's parameter servers. docs/pytorch.md is the manual."""

from halyard.torch.embedding import Embedding
from halyard.torch.tensors import state_dict
from halyard.torch.trainer import Trainer

__all__ = ["Embedding", "Trainer", "state_dict"]
