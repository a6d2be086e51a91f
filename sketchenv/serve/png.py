"""PNG at the speed that a server needs. Pillow tries five filters on each row, which took nearly half of a step."""

import struct
import zlib

import numpy as np
from isal import isal_zlib
from PIL import Image

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_RGB = (8, 2, 0, 0, 0)  # bits, colour type, and the standard's only compression and filters, not interlaced


def quick_png(picture: Image.Image) -> bytes:
    """The bytes of a PNG file of an RGB `picture`. Each row begins with a 0, for no filter."""
    width, height = picture.size
    rows = np.zeros((height, 1 + 3 * width), np.uint8)
    rows[:, 1:] = np.frombuffer(picture.tobytes(), np.uint8).reshape(height, -1)
    header, pixels = struct.pack(">IIBBBBB", width, height, *_RGB), isal_zlib.compress(rows.data, 1)
    return b"".join([_SIGNATURE, _chunk(b"IHDR", header), _chunk(b"IDAT", pixels), _chunk(b"IEND", b"")])


def _chunk(kind: bytes, content: bytes) -> bytes:
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))
