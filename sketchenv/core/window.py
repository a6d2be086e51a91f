"""The window of `render_mode="human"`. pygame has one for each process, so envs hold no handle, and can be copied."""

import math
import os
import threading
import time
from collections.abc import Sequence

import numpy as np

LONGER_SIDE = 1024  # px, of the window at most
GAP = 4


class _Window:
    def __init__(self) -> None:
        self._is_open = self._is_dismissed = False
        self._shown_at, self._lock = -math.inf, threading.RLock()

    def show(self, pictures: Sequence[np.ndarray], title: str, fps: float) -> None:
        """Show pictures of one shape, in rows, and wait until their time is up."""
        with self._lock:
            if not self._is_dismissed:
                self._show(_tiled(pictures), title, fps)

    def _show(self, picture: np.ndarray, title: str, fps: float) -> None:
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        import pygame

        factor = LONGER_SIDE / max(picture.shape)
        if factor >= 1:
            factor = math.floor(factor)  # so that all pixels are of one size
        size = math.ceil(factor * picture.shape[1]), math.ceil(factor * picture.shape[0])
        scale = pygame.transform.scale if factor >= 1 else pygame.transform.smoothscale
        pygame.display.init()
        screen = pygame.display.get_surface()
        if screen is None or screen.get_size() != size:
            screen = pygame.display.set_mode(size)
        self._is_open = True
        pygame.display.set_caption(title)
        screen.blit(scale(pygame.surfarray.make_surface(picture.swapaxes(0, 1)), size), (0, 0))
        time.sleep(max(0, self._shown_at + 1 / fps - time.monotonic()))
        pygame.display.flip()
        self._shown_at = time.monotonic()
        if any(event.type == pygame.QUIT for event in pygame.event.get()):  # the program goes on, at full speed
            self.close()
            self._is_dismissed = True

    def close(self) -> None:
        with self._lock:
            if self._is_open:
                import pygame

                pygame.display.quit()
            self._is_open = self._is_dismissed = False


def _tiled(pictures: Sequence[np.ndarray]) -> np.ndarray:
    if len(pictures) == 1:
        return pictures[0]
    columns = math.ceil(math.sqrt(len(pictures)))
    spare = -len(pictures) % columns
    padded = np.pad(np.stack(pictures), ((0, spare), (0, GAP), (0, GAP), (0, 0)), constant_values=128)
    rows = [np.hstack(list(padded[start : start + columns])) for start in range(0, len(padded), columns)]
    return np.vstack(rows)[:-GAP, :-GAP]


WINDOW = _Window()
