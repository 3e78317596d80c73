"""Listing the files below a folder. The listing of a large tree is cached until one of its folders changes."""

import os
import time
from contextlib import suppress
from pathlib import Path

from cdfsl_lib import store

SYSTEM_FOLDERS = {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}
FEWEST_FILES_CACHED = 100_000
SETTLED_NANOSECONDS = 3 * 10**9  # a folder that changed just now can change again and keep its date


def walk(folder: Path, suffixes: tuple[str, ...]) -> list[str]:
    entry = store.Entry("listings", str(folder), suffixes)
    with suppress(FileNotFoundError):
        if (kept := entry.load()) and all(Path(each).stat().st_mtime_ns == date for each, date in kept.values.items()):
            return os.fsdecode(kept.tensors["names"].numpy().tobytes()).split("\0")
    started, (files, dates) = time.time_ns(), _scan(folder, suffixes)
    if len(files) >= FEWEST_FILES_CACHED and max(dates.values()) < started - SETTLED_NANOSECONDS:
        import torch

        names = torch.frombuffer(bytearray(os.fsencode("\0".join(files))), dtype=torch.uint8)
        store.write(entry.path, entry.kind, store.Record({"names": names}, dates))
    return files


def _scan(folder: Path, suffixes: tuple[str, ...]) -> tuple[list[str], dict[str, int]]:
    """The sorted files, and the date of every folder."""
    found: list[str] = []
    dates: dict[str, int] = {}

    def visit(real: Path, prefix: str, above: tuple[Path, ...]) -> None:
        dates[str(folder / prefix)] = real.stat().st_mtime_ns
        with os.scandir(real) as entries:
            for entry in entries:
                name = entry.name
                if name.startswith(".") or name in SYSTEM_FOLDERS:
                    continue
                if name.lower().endswith(suffixes) and entry.is_file():
                    found.append(prefix + name)
                elif os.path.isdir(entry):  # noqa: PTH112 (entry.is_dir raises on a link to itself)
                    target = Path(entry).resolve()
                    if not any(parent.is_relative_to(target) for parent in (*above, real)):
                        visit(target, f"{prefix}{name}/", (*above, real))

    visit(folder, "", ())
    return sorted(found), dates
