"""The ps client, as python/client/exports.cc declares it."""

import ctypes
import functools
import os
from ctypes import POINTER, c_bool, c_char_p, c_double, c_int, c_int32, c_int64, c_size_t, c_uint64, c_void_p

import torch

from halyard._program import NATIVE


class Slot(ctypes.Structure):
    _fields_ = [
        ("connection", c_int64),
        ("variables", c_void_p),
        ("gradients", c_void_p),
        ("examples", c_void_p),
        ("count", c_int64),
        ("step", c_int64),
        ("epoch", c_int64),
        ("share", c_double),
        ("seed", c_uint64),
        ("threads", c_int32),
    ]


class Group(ctypes.Structure):
    _fields_ = [
        ("type", c_int32),
        *((name, c_bool) for name in ("maximize", "decoupled_weight_decay", "nesterov", "amsgrad", "centered")),
        *(
            (name, c_double)
            for name in ("lr", "weight_decay", "momentum", "dampening", "lr_decay", "eps", "mean_decay", "square_decay")
        ),
    ]


@functools.cache
def library() -> ctypes.CDLL:
    # Its own protobuf and gRPC come before any that PyTorch or TensorFlow has loaded, and stay hidden from those.
    loaded = ctypes.CDLL(str(NATIVE / "libhalyard_client.so"), os.RTLD_LOCAL | os.RTLD_DEEPBIND)
    rows = [c_void_p, c_size_t, c_void_p]
    signatures: dict[str, tuple[type | None, list[type]]] = {
        "HalyardOpen": (c_void_p, [c_int]),
        "HalyardNext": (None, [c_void_p, POINTER(Slot)]),
        "HalyardFind": (c_int, [c_void_p, c_char_p, POINTER(c_int64), POINTER(c_int64)]),
        "HalyardSetting": (c_char_p, [c_void_p, c_char_p]),
        "HalyardLookup": (None, [c_void_p, c_int, *rows]),
        "HalyardAddRowGradients": (None, [c_void_p, c_int, *rows]),
        "HalyardFinish": (None, [c_void_p, c_double, POINTER(Group), POINTER(c_int32)]),
        "HalyardSayLastWord": (None, [c_void_p, c_char_p]),
        "HalyardFillAbsent": (None, [c_char_p, c_int64, c_int, c_double, c_int, *rows]),
    }
    for name, (result, arguments) in signatures.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, arguments
    return loaded


def view(address: int, count: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """A tensor over so many four-byte values of the client's memory."""
    if count == 0:
        return torch.empty(0, dtype=dtype)
    return torch.frombuffer((c_int32 * count).from_address(address), dtype=dtype)


class Session:
    """See python/client/session.h. Tensors must be contiguous and on the CPU."""

    def __init__(self, line: int) -> None:
        self._library = library()
        self._handle = self._library.HalyardOpen(line)

    def next(self) -> Slot:
        slot = Slot()
        self._library.HalyardNext(self._handle, slot)
        return slot

    def find(self, name: str) -> tuple[int, slice]:
        """A variable's number, negative if the job has none of that name, and its place in the flat buffers."""
        begin, end = c_int64(), c_int64()
        return self._library.HalyardFind(self._handle, name.encode(), begin, end), slice(begin.value, end.value)

    def setting(self, name: str) -> str:
        return str(self._library.HalyardSetting(self._handle, name.encode()).decode())

    def lookup(self, variable: int, ids: torch.Tensor, rows: torch.Tensor) -> None:
        self._library.HalyardLookup(self._handle, variable, ids.data_ptr(), ids.numel(), rows.data_ptr())

    def add_row_gradients(self, variable: int, ids: torch.Tensor, gradients: torch.Tensor) -> None:
        self._library.HalyardAddRowGradients(self._handle, variable, ids.data_ptr(), ids.numel(), gradients.data_ptr())

    def finish(self, loss: float, groups: list[Group], group_of: list[int]) -> None:
        self._library.HalyardFinish(
            self._handle, loss, (Group * len(groups))(*groups), (c_int32 * len(group_of))(*group_of)
        )

    def say_last_word(self, message: str) -> None:
        self._library.HalyardSayLastWord(self._handle, message.encode(errors="replace"))
