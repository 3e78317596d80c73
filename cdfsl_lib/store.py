"""Stored files and the cache: safetensors with a format version, written atomically, under a lock."""

import hashlib
import json
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import safetensors
from filelock import FileLock

from cdfsl_lib.errors import InputError
from cdfsl_lib.locations import cache_root, shown

if TYPE_CHECKING:
    from torch import Tensor

FORMAT_VERSION = 1

# Raise a number when the algorithm behind that kind of entry changes, and those of the kinds made from it.
RECIPE_VERSIONS = {
    "listings": 1,
    "pixels": 1,
    "backbones": 1,
    "models": 1,
    "features": 1,
    "scores": 1,
    "summaries": 1,
    "timings": 1,
}


@dataclass
class Record:
    """What one file holds: tensors, and plain values that JSON can express."""

    tensors: dict[str, "Tensor"] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)


def fingerprint(*parts: object) -> str:
    """A short hash of plain values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Make the folder of `path`, and explain a failure to write there."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(
            f"{shown(path)} could not be written ({getattr(error, 'strerror', None) or error}). Choose a writable "
            "place, or free some space, for example with `cdfsl cache --prune`. What was stored before is unharmed."
        ) from error


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once the block has finished, so no reader sees half a file."""
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex}.part")
    try:
        with writing(path):
            yield scratch
            with scratch.open("r+b") as file:
                os.fsync(file.fileno())  # or a crash of the machine could leave the name without its content
            scratch.replace(path)
    finally:
        with suppress(OSError):
            scratch.unlink()


def write(path: Path, kind: str, record: Record) -> None:
    from safetensors.torch import save_file  # listing a dataset should not have to load PyTorch

    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in record.tensors.items()}
    header = {"kind": kind, "format_version": str(FORMAT_VERSION), "values": json.dumps(record.values)}
    with atomic(path) as scratch:
        scratch.touch()
        usual_mode = scratch.stat().st_mode
        save_file(tensors, scratch, header)
        scratch.chmod(usual_mode)  # safetensors makes its files private, which a shared cache cannot use


def read(path: Path, kind: str) -> Record:
    try:
        with safetensors.safe_open(path, framework="pt") as file:
            header = file.metadata() or {}
            if header.get("kind") != kind:
                raise InputError(
                    f"{shown(path)} is not one of this project's stored {kind}. Pass a file that it saved."
                )
            if int(header["format_version"]) > FORMAT_VERSION:
                raise InputError(f"{shown(path)} was saved by a newer release. Upgrade cdfsl to open it.")
            # Copies, so that the file can be replaced or deleted while they live.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(f"{shown(path)} is missing, damaged or not a safetensors file ({error}).") from None
    return Record(tensors, json.loads(header["values"]))


class Entry:
    """One place in the cache, named by a hash of everything that determines its content."""

    def __init__(self, kind: str, *determinants: object, folder: Path | None = None) -> None:
        self.kind = kind
        self.key = fingerprint(kind, RECIPE_VERSIONS[kind], *determinants)
        self.path = (folder or cache_root()) / kind / f"{self.key}.safetensors"

    @contextmanager
    def lock(self) -> Iterator[None]:
        with writing(self.path):
            held = FileLock(self.path.with_suffix(".lock")).acquire()
        with held:
            yield

    def load(self) -> Record | None:
        """The stored record, or None if it is absent or damaged."""
        try:
            return read(self.path, self.kind)
        except InputError:
            return None

    def get(self, compute: Callable[[], Record]) -> Record:
        """The stored record, computed first if need be. A second process waits for the first one's result."""
        if record := self.load():
            return record
        with self.lock():
            if not (record := self.load()):
                record = compute()
                write(self.path, self.kind, record)
        return record
