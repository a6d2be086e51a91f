"""The page's pictures and data. Each is stored once, under a name, and is read only when it is shown."""

import base64
import gzip
import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sketchenv.canvas.images import data_url, thumbnail_url


class Blobs:
    """The store of a page's pictures and data. Any thread may add to it."""

    def __init__(self) -> None:
        self._texts: dict[str, str] = {}

    def picture(self, pixels: np.ndarray, longest: int | None = None) -> str:
        """Store a picture, and return its name. It is exact, unless it has a `longest` side."""
        name = _name_of(f"{pixels.shape} {longest}".encode() + pixels.tobytes())
        if name not in self._texts:
            self._texts[name] = thumbnail_url(pixels, longest) if longest else data_url(pixels)
        return name

    def data(self, value: Any) -> str:
        """Store a JSON `value`, and return its name. Compressed, it also cannot be taken for markup."""
        text = json.dumps(value, separators=(",", ":"), allow_nan=False).encode()
        name = _name_of(text)
        self._texts[name] = base64.b64encode(gzip.compress(text, 6, mtime=0)).decode()
        return name

    def with_references(self, name: str) -> list[str]:
        """A blob, and all that it names."""
        if self._texts[name].startswith("data:"):
            return [name]
        text = gzip.decompress(base64.b64decode(self._texts[name])).decode()
        named = [other for other in re.findall(r'"([\w-]{12})"', text) if other in self._texts]
        return [name, *(each for other in named for each in self.with_references(other))]

    def elements(self, first: Sequence[str]) -> Iterator[bytes]:
        """Yield the HTML of all blobs, in a template, which a browser neither styles nor lays out.

        The `first` show before the rest is read.
        """
        yield b'<template id="blobs">\n'
        for name in dict.fromkeys([*first, *sorted(self._texts)]):
            yield f'<script type="text/plain" id="{name}">{self._texts[name]}</script>\n'.encode()
        yield b"</template>\n"


def _name_of(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()[:9]).decode()
