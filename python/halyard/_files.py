"""Hands data to the program in files that have no names, so that no crash leaves them behind."""

import contextlib
import fcntl
import json
import os
import tempfile
from collections.abc import Mapping
from typing import IO, Any

# A path is part of a job, so the same call must give the same ones again.
FIRST_DESCRIPTOR = 200


class Handover(contextlib.ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self.descriptors: list[int] = []

    def new_file(self) -> tuple[IO[bytes], str]:
        """The file, which is unbuffered, and its path for the program."""
        file = self.enter_context(tempfile.TemporaryFile(buffering=0))
        self.descriptors.append(fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, FIRST_DESCRIPTOR))
        self.callback(os.close, self.descriptors[-1])
        return file, f"/proc/self/fd/{self.descriptors[-1]}"

    def text(self, content: str) -> str:
        _, path = self.new_file()
        with open(path, "w", encoding="utf-8") as file:
            file.write(content)
        return path

    def array(self, values: Any) -> str:
        import numpy

        array = numpy.asarray(values)
        file, path = self.new_file()
        numpy.save(file, array.astype("uint8") if array.dtype == bool else array, allow_pickle=False)
        return path

    def source(self, data: Any) -> Any:
        """A job's source for a DataFrame, a pair of features and labels, or a source that holds arrays."""
        if hasattr(data, "to_csv"):
            _, path = self.new_file()
            data.to_csv(path, index=False)
            return {"csv": {"files": path, "delimiter": ",", "decimal": "."}}
        if isinstance(data, tuple):
            features, labels = data
            data = {"npy": {"features": features, "labels": labels}}
        return self._with_paths(data)

    def _with_paths(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: self._with_paths(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._with_paths(item) for item in value]
        return self.array(value) if getattr(value, "ndim", 0) > 0 else value


def json_text(value: Any) -> str:
    """Paths and NumPy's numbers pass for the plain ones."""
    return json.dumps(
        value, allow_nan=False, default=lambda other: other.tolist() if hasattr(other, "tolist") else os.fspath(other)
    )
