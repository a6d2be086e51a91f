"""Makes the references of the tensor batch's tasks in the background, and brings them to its device."""

import functools
import math
import multiprocessing.util
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any

import cachetools
import numpy as np
import torch
from torch import Tensor
from typing_extensions import override

from sketchenv.canvas.resample import place_crop
from sketchenv.envs.easel.device import generating
from sketchenv.util.threads import available_cores
from sketchenv.vector.bank import Delivery
from sketchenv.vector.devices import upload

ENVS_PER_WORKER, MOST_WORKERS = 16, 32  # a smaller batch has its tasks sooner than a process starts
IDLE_SECONDS = 60  # after which a worker ends, to start again when it is needed
GENERATED_BYTES, CROPPED_BYTES = 2**22, 2**28  # of one delivery, at most
PHOTO_BYTES = 2**31  # of the photographs that stay on the device

Cropper = Callable[[Tensor], Tensor]  # from the rows that `canvas.fused.crops` describes to pictures


class Supply:
    """The references of a painting env's `pictures`, for a batch of `count` envs.

    With a `crop` kernel, the device crops photographs. All else is generated in other processes: a thread would hold
    Python's lock while the caller is launching kernels.
    """

    def __init__(self, pictures: Any, count: int, device: torch.device, crop: Cropper | None) -> None:
        self._pictures, self._device, self._crop = pictures, device, crop
        self._workers = min(count // ENVS_PER_WORKER, available_cores() - 1, MOST_WORKERS)
        if multiprocessing.current_process().daemon:  # which may have no children
            self._workers = 0
        self._photos: cachetools.LRUCache[int, Tensor] = cachetools.LRUCache(PHOTO_BYTES, Tensor.numel)
        self._bytes = 3 * math.prod(pictures.shape)
        self._processes: Executor | None = None

    def order(self, levels: np.ndarray, numbers: np.ndarray) -> list[Delivery]:
        """Begin to make the references of these tasks."""
        deliveries: list[Delivery] = []
        for level in np.unique(levels).tolist():
            places = np.flatnonzero(levels == level)
            places = places[numbers[places].argsort()]  # so that a task which comes twice is generated once
            if self._crop and self._pictures.are_crops(level):
                deliveries += self._order_crops(places, numbers)
            else:
                deliveries += self._order_generated(level, places, numbers)
        return deliveries

    def _order_generated(self, level: int, places: np.ndarray, numbers: np.ndarray) -> Iterator[Delivery]:
        share = math.ceil(len(places) / max(self._workers, 1))
        for some in _parts(places, min(share, GENERATED_BYTES // self._bytes)):
            if self._workers:
                made = self._pool().submit(generating.in_worker, level, numbers[some].tolist()).result
            else:
                made = functools.partial(generating.generate, self._pictures, level, numbers[some].tolist())
            yield Delivery(some, functools.partial(self._uploaded, made))

    def _uploaded(self, made: Callable[[], np.ndarray]) -> Tensor:
        return upload(made(), self._device)

    def _pool(self) -> Executor:
        if self._processes is None:
            import loky  # unlike the standard library's, its workers do not run the user's script again

            setup = {"initializer": generating.set_up_worker, "initargs": (self._pictures,)}
            self._processes = loky.ProcessPoolExecutor(self._workers, timeout=IDLE_SECONDS, **setup)
            # For a batch that is never closed. Unlike `atexit`, this runs before a child process waits for its own.
            multiprocessing.util.Finalize(self, self._processes.shutdown, exitpriority=20)
        return self._processes

    def _order_crops(self, places: np.ndarray, numbers: np.ndarray) -> Iterator[Delivery]:
        readers = ThreadPoolExecutor(available_cores())
        reading: dict[int, Future[np.ndarray]] = {}
        for some in _parts(places, CROPPED_BYTES // self._bytes):
            indices, draws = self._pictures.choose_crops(numbers[some])
            for index in {*indices.tolist()} - self._photos.keys() - reading.keys():
                reading[index] = readers.submit(self._pictures.photo, index)
            yield Delivery(some, functools.partial(self._cropped, indices, draws, reading))
        readers.shutdown(wait=False)

    def _cropped(self, indices: np.ndarray, draws: np.ndarray, reading: dict[int, Future[np.ndarray]]) -> Tensor:
        assert self._crop
        distinct, photo_of = np.unique(indices, return_inverse=True)
        photos = [self._photo(index, reading) for index in distinct.tolist()]  # held until the kernel is launched
        addresses, heights, widths = np.array([(each.data_ptr(), *each.shape[:2]) for each in photos])[photo_of].T
        boxes = place_crop((heights, widths), self._pictures.shape, draws.T)
        return self._crop(upload(np.stack([addresses.view(np.float64), heights, widths, *boxes], 1), self._device))

    def _photo(self, index: int, reading: dict[int, Future[np.ndarray]]) -> Tensor:
        if index not in self._photos:
            photo = reading[index].result() if index in reading else self._pictures.photo(index)
            self._photos[index] = upload(photo.copy(), self._device)
        return self._photos[index]

    def close(self) -> None:
        """End the workers. A later order starts others."""
        if self._processes:
            self._processes.shutdown(kill_workers=True)  # type: ignore[call-arg]
        self._processes = None

    @override
    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_processes": None}


def _parts(places: np.ndarray, most: int) -> list[np.ndarray]:
    return np.array_split(places, math.ceil(len(places) / max(most, 1)))
