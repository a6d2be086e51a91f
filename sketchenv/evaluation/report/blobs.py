"""The page's pictures and data. Each is stored once, under a name, and is read only when it is shown."""

import base64
import gzip
import hashlib
import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from sketchenv.canvas.images import data_url, thumbnail_url


class Blobs:
    """Any thread may add to it."""

    def __init__(self) -> None:
        self._texts: dict[str, str] = {}

    def picture(self, pixels: np.ndarray, longest: int | None = None) -> str:
        """Exact, unless it has a `longest` side."""
        name = _name_of(f"{pixels.shape} {longest}".encode() + pixels.tobytes())
        if name not in self._texts:
            self._texts[name] = thumbnail_url(pixels, longest) if longest else data_url(pixels)
        return name

    def data(self, value: Any) -> str:
        """JSON values. Compressed, they also cannot be taken for markup."""
        text = json.dumps(value, separators=(",", ":"), allow_nan=False).encode()
        name = _name_of(text)
        self._texts[name] = base64.b64encode(gzip.compress(text, 6, mtime=0)).decode()
        return name

    def elements(self) -> Iterator[bytes]:
        """In a template, which a browser neither styles nor lays out."""
        yield b'<template id="blobs">\n'
        for name, text in sorted(self._texts.items()):
            yield f'<script type="text/plain" id="{name}">{text}</script>\n'.encode()
        yield b"</template>\n"


def _name_of(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()[:9]).decode()
