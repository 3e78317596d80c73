"""Decoded images: kept once in one file, or streamed when the set is too large for that."""

import hashlib
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from cdfsl_lib import store
from cdfsl_lib.data.decode import decode
from cdfsl_lib.data.images import ImageSet
from cdfsl_lib.data.transfer import upload
from cdfsl_lib.errors import InputError
from cdfsl_lib.progress import track

MAX_CACHED_BYTES = 32 * 2**30
FILES_PER_ROUND = 256
SHARE_OF_FREE_GPU_MEMORY = 0.25  # the rest is for training

Decoded = tuple[NDArray[np.uint8], tuple[int, int]]  # (height, 3, width) values, and the size of the original


class PixelBatch(NamedTuple):
    """Images of different sizes, each in the top left corner of one zero-padded tensor."""

    values: Tensor  # (images, height, 3, width) uint8: in this order a resize is two plain matrix products
    sizes: NDArray[np.int64]  # (images, 2): height and width within `values`
    original_sizes: NDArray[np.int64]  # (images, 2): height and width in the file

    def to(self, device: torch.device) -> "PixelBatch":
        return self._replace(values=upload(self.values, device))


def room_on(device: torch.device) -> float:
    return SHARE_OF_FREE_GPU_MEMORY * torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else 0


class Pixels:
    """Random access to a set's images, with each side reduced to at most `max_side`."""

    def __init__(self, images: ImageSet, max_side: int, folder: Path | None = None) -> None:
        """`folder` holds the decoded images in place of the cache."""
        if not len(images):
            raise InputError(f"{images.name} has no images here. Add images, or use a larger part of the set.")
        self.images, self.max_side = images, max_side
        entry = store.Entry("pixels", images.identity, max_side, folder=folder)
        self._file = entry.path.with_suffix(".uint8")
        with entry.lock():
            index = entry.load()
            if index is None or not self._is_whole(index):
                index = self._write() if self._fits_on_disk() else None
                if index:
                    store.write(entry.path, entry.kind, index)
        self.streams = index is None
        self._resident: Tensor | None = None
        if index:
            self._sizes, self._originals = index.tensors["sizes"].numpy(), index.tensors["originals"].numpy()
            self._offsets = np.concatenate([[0], np.cumsum(3 * self._sizes.prod(axis=1))])

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, indices: ArrayLike) -> PixelBatch:
        chosen = np.asarray(indices).tolist()
        if self._resident is not None:
            on_device = self._resident[upload(chosen, self._resident.device)]
            return PixelBatch(on_device, self._sizes[chosen], self._originals[chosen])
        if self.streams:
            decoded = list(self._decode([self.images.files[index] for index in chosen]))
        else:
            # Read, not mapped: the pages of a mapped file would all come to count as this process's memory.
            with self._file.open("rb", buffering=0) as file:
                decoded = [self._cached(file, index) for index in chosen]
        sizes = np.array([values.shape[::2] for values, _ in decoded])
        height, width = sizes.max(axis=0)
        padded = np.zeros((len(decoded), height, 3, width), np.uint8)
        for canvas, (values, _) in zip(padded, decoded, strict=True):
            canvas[: values.shape[0], :, : values.shape[2]] = values
        return PixelBatch(torch.from_numpy(padded), sizes, np.array([original for _, original in decoded]))

    def keep_on(self, device: torch.device) -> Self:
        """Hold all images on a GPU, if they leave it room to train."""
        if self.streams or not (room := room_on(device)):
            return self
        height, width = self._sizes.max(axis=0).tolist()
        if len(self) * height * 3 * width <= room:
            resident = torch.zeros(len(self), height, 3, width, dtype=torch.uint8, device=device)
            for start in range(0, len(self), FILES_PER_ROUND):
                values = self[range(start, min(start + FILES_PER_ROUND, len(self)))].values
                resident[start : start + len(values), : values.shape[1], :, : values.shape[3]] = values
            self._resident = resident
        return self

    def digests(self) -> list[bytes]:
        """A hash of each image's pixels, which copies share whatever their names and formats."""
        found = []
        for start in range(0, len(self), FILES_PER_ROUND):
            batch = self[range(start, min(start + FILES_PER_ROUND, len(self)))]
            for values, (height, width), original in zip(batch.values.numpy(), *batch[1:], strict=True):
                found.append(hashlib.sha256(original.tobytes() + values[:height, :, :width].tobytes()).digest())
        return found

    def _cached(self, file: BinaryIO, index: int) -> Decoded:
        height, width = self._sizes[index]
        file.seek(self._offsets[index])
        values = np.frombuffer(file.read(3 * height * width), np.uint8)
        return values.reshape(height, 3, width), self._originals[index]

    def _is_whole(self, index: store.Record) -> bool:
        return self._file.exists() and self._file.stat().st_size == 3 * int(index.tensors["sizes"].prod(1).sum())

    def _fits_on_disk(self) -> bool:
        room = min(MAX_CACHED_BYTES, shutil.disk_usage(self._file.parent).free // 2)
        if len(self) * 3 * self.max_side**2 <= room:
            return True
        sample = self.images.files[:: max(1, len(self) // 64)]
        return len(self) * float(np.mean([values.size for values, _ in self._decode(sample)])) <= room

    def _write(self) -> store.Record:
        sizes, originals = [], []
        decoded = track(self._decode(self.images.files), f"Decoding {self.images.name}", len(self), unit="image")
        with store.atomic(self._file) as scratch, scratch.open("wb") as file:
            for values, original in decoded:
                file.write(values.data)
                sizes.append(values.shape[::2])
                originals.append(original)
        return store.Record({"sizes": torch.tensor(sizes), "originals": torch.tensor(originals)})

    def _decode(self, files: Sequence[str]) -> Iterator[Decoded]:
        """Decode on all cores, in order. Bad files are reported together, at the end."""
        problems: list[str] = []

        def decode_share(share: Sequence[str]) -> list[Decoded]:
            decoded = []
            for file in share:
                try:
                    values, original = decode(self.images.root / file, self.max_side)
                    decoded.append((np.ascontiguousarray(values.transpose(0, 2, 1)), original))
                except InputError as error:
                    problems.append(str(error))
            return decoded

        n_threads = torch.get_num_threads()
        with ThreadPoolExecutor(n_threads) as pool:
            for start in range(0, len(files), FILES_PER_ROUND):
                some = files[start : start + FILES_PER_ROUND]
                step = -(-len(some) // n_threads)
                shares = [some[first : first + step] for first in range(0, len(some), step)]
                yield from chain.from_iterable(pool.map(decode_share, shares))
        if problems:
            listing = "\n".join(sorted(problems)[:100])
            raise InputError(f"{len(problems)} of the images in {self.images.name} cannot be read:\n{listing}")
