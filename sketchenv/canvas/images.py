"""Turns image files and arrays into the uint8 RGB pictures that everything else works on."""

import base64
import contextlib
import functools
import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from natsort import natsorted
from PIL import ExifTags, Image, ImageCms, ImageOps

ImageSource = str | os.PathLike[str] | np.ndarray | Image.Image

MAX_PIXELS = 80_000_000
SUFFIXES = frozenset(".png .jpg .jpeg .jfif .webp .avif .gif .bmp .tif .tiff .ppm .heic .heif .hif".split())  # noqa: SIM905
# Naming the decoders keeps Pillow from handing a mislabelled file to Ghostscript.
_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "AVIF", "HEIF")
_TURNS = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class ImageError(ValueError):
    """A ValueError: an image cannot be used. The message says which, and why."""


def load_image(source: ImageSource, shape: tuple[int, int] | None = None) -> np.ndarray:
    """Read a picture upright and in sRGB, with any transparency laid over white.

    Args:
        source: A file's path, a Pillow image, or an array of shape (H, W), (H, W, 3) or (H, W, 4). Floats run from 0 to
            1.
        shape: A (height, width) in pixels. The picture is then scaled to cover it, and cropped about its centre.

    Returns:
        uint8 (H, W, 3).

    Raises:
        ImageError: The picture is corrupt, of an unknown format, or over 80 million pixels.
    """
    image = open_image(source, _to_rgb)
    if shape is not None and image.size != shape[::-1]:
        image = ImageOps.fit(image, shape[::-1], Image.Resampling.LANCZOS)
    return np.array(image)


def load_scaled(source: ImageSource, longer_side: int, shortest_side: int = 1) -> np.ndarray:
    """Like `load_image`, but scales the longer side to `longer_side` pixels and keeps the aspect ratio.

    A side that would fall under `shortest_side` is kept at that, by cropping.
    """
    image = open_image(source, _to_rgb)
    height = round(image.height * longer_side / max(image.size))
    width = round(image.width * longer_side / max(image.size))
    return load_image(image, (max(shortest_side, height), max(shortest_side, width)))


def load_covering(source: ImageSource, shape: tuple[int, int]) -> np.ndarray:
    """Like `load_image`, but crops nothing: a larger picture is scaled down until it just covers `shape`."""
    image = open_image(source, _to_rgb)
    scale = min(1, max(shape[0] / image.height, shape[1] / image.width))
    return load_image(image, (max(1, round(image.height * scale)), max(1, round(image.width * scale))))


def load_unconverted(source: ImageSource) -> np.ndarray:
    """Like `load_image`, but ignores a colour profile other than CMYK's, as the records of release 0.1 do."""
    return np.array(open_image(source, functools.partial(_to_rgb, applies_profile=False)))


def find_images(folder: Path) -> list[str]:
    """The image files under a folder, in natural order. Hidden files and other types are passed over."""
    found: list[str] = []
    for parent, folders, names in os.walk(folder, onerror=_raise):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        found += (f"{parent}{os.sep}{name}" for name in names if _is_image_name(name))
    if not found:
        raise ImageError(f"{folder} holds no images (looked for {', '.join(sorted(SUFFIXES))})")
    return natsorted(sorted(found))


def encode_png(image: np.ndarray | Image.Image, fast: bool = False) -> bytes:
    """The bytes of a PNG file. `fast` compresses a little less, in about a third of the time."""
    buffer = io.BytesIO()
    picture = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    picture.save(buffer, "PNG", compress_level=1 if fast else -1)
    return buffer.getvalue()


def png_base64(image: np.ndarray | Image.Image, fast: bool = False) -> str:
    """The result of `encode_png`, as base64 text."""
    return base64.b64encode(encode_png(image, fast)).decode()


def png_url(encoded: str) -> str:
    """The data URL of what `png_base64` returns."""
    return f"data:image/png;base64,{encoded}"


def decode_png(data: bytes) -> np.ndarray:
    """The pixels of a PNG file's bytes: the inverse of `encode_png`."""
    return np.array(Image.open(io.BytesIO(data), formats=["PNG"]))


def enlarge(image: np.ndarray, factor: int) -> np.ndarray:
    """An image `factor` times as high and wide. Pixels are repeated, so it shows nothing that `image` lacks."""
    return image.repeat(factor, 0).repeat(factor, 1)


def side_by_side(images: list[np.ndarray], gap: int = 4) -> np.ndarray:
    """The `images` in a row, with `gap` pixels of grey between them, and grey below the shorter ones."""
    height = max(len(image) for image in images)
    padded = [np.pad(image, ((0, height - len(image)), (0, gap), (0, 0)), constant_values=128) for image in images]
    return np.hstack(padded)[:, :-gap]


def data_url(image: np.ndarray, lossless: bool = True) -> str:
    """A uint8 (H, W, 3) image as a WebP data URL, for a web page."""
    buffer = io.BytesIO()
    options = {"quality": 20, "method": 1} if lossless else {"quality": 50, "method": 4}  # quick, or else small
    Image.fromarray(image).save(buffer, "WEBP", lossless=lossless, **options)
    return f"data:image/webp;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def thumbnail_url(image: np.ndarray, longest: int = 256) -> str:
    """The data URL of a lossy copy of `image`, at most `longest` pixels a side."""
    small = Image.fromarray(image)
    small.thumbnail((longest, longest))
    return data_url(np.asarray(small), lossless=False)


def _raise(error: OSError) -> None:
    raise error


def _is_image_name(name: str) -> bool:
    suffix = name[name.rfind(".") :]  # a Path would take several times as long, over a million files
    return not name.startswith(".") and suffix.lower() in SUFFIXES


def open_image(source: ImageSource, convert: Callable[[Image.Image], Any]) -> Any:
    """Open `source`, turn it upright and return `convert` of it.

    Any fault of a file becomes an `ImageError` that names it.
    """
    if isinstance(source, Image.Image):
        return convert(_upright(source))
    if not isinstance(source, str | os.PathLike):
        return convert(_upright(_from_array(np.asarray(source))))
    return _from_file(source, lambda image: convert(_upright(image)))


def longer_side_of(path: str | os.PathLike[str]) -> int:
    """That of a picture's file, in pixels. Only its header is read."""
    return _from_file(path, lambda image: max(image.size))


def _from_file(source: str | os.PathLike[str], read: Callable[[Image.Image], Any]) -> Any:
    try:
        # Given a path, Pillow maps an uncompressed TIFF into memory, and scrambles it if it is also rotated.
        with Path(source).expanduser().open("rb") as file:
            return read(Image.open(file, formats=_decoders()))
    except Image.UnidentifiedImageError as error:
        raise ImageError(f"cannot read {source}: it is corrupt, or not one of {', '.join(_FORMATS)}") from error
    except Image.DecompressionBombError as error:
        raise ImageError(f"cannot read {source}: it is too large, over {MAX_PIXELS:,} pixels") from error
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        raise ImageError(f"cannot read {source}: {getattr(error, 'strerror', None) or error}") from error


@functools.cache
def _decoders() -> list[str]:
    import pi_heif

    Image.init()
    pi_heif.register_heif_opener()
    return [name for name in _FORMATS if name in Image.OPEN]


def _upright(image: Image.Image) -> Image.Image:
    if image.width * image.height > MAX_PIXELS:
        raise ImageError(f"the image is too large: {image.width} by {image.height} is over {MAX_PIXELS:,} pixels")
    image.load()  # which turns a TIFF, and removes its tag
    # Pillow's exif_transpose also writes the other tags back, and fails on one of the wrong type.
    turn = _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return image if turn is None else image.transpose(turn)


def _to_rgb(image: Image.Image, applies_profile: bool = True) -> Image.Image:
    if image.mode == "F":
        image = _from_array(np.asarray(image))
    elif image.mode.startswith("I"):  # Pillow would clip 16-bit grey where it should scale
        levels = np.asarray(image)
        if image.mode == "I" and not 255 < levels.max() <= 65535:
            levels = levels.astype(np.int64)  # 32-bit storage says nothing of the range: only 0 to 255 passes
        else:
            levels = levels.clip(0).astype(np.uint16)
        clear = levels == image.info.get("transparency", -1)
        image = Image.fromarray(np.where(clear, np.uint8(255), np.asarray(_from_array(levels))))
    elif (profile := image.info.get("icc_profile")) and (applies_profile or image.mode == "CMYK"):
        image = _in_srgb(image, profile)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("RGB")
    image.info = {}  # or its profile and its rotation could be applied again
    return image


def _in_srgb(image: Image.Image, profile: bytes) -> Image.Image:
    """A picture that is in sRGB already keeps its exact values."""
    with contextlib.suppress(OSError, ImageCms.PyCMSError):  # viewers, too, ignore a profile that does not fit
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        name = source.profile.profile_description or ""
        if "srgb" in name.lower() and "linear" not in name.lower():
            return image
        mode = {"CMYK": "CMYK", "GRAY": "L"}.get(source.profile.xcolor_space.strip(), "RGB")
        screen = ImageCms.createProfile("sRGB")
        converted = ImageCms.profileToProfile(image.convert(mode), source, screen, outputMode="RGB") or image
        if image.has_transparency_data:
            converted.putalpha(image.convert("RGBA").getchannel("A"))
        return converted
    return image


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.size == 0 or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        raise ImageError(f"an image array has shape (H, W), (H, W, 3) or (H, W, 4), not {array.shape}")
    if array.dtype.kind not in "buif":
        raise ImageError(f"an image array holds numbers, not {array.dtype}")
    if array.dtype != np.uint8:
        if np.isnan(array).any():
            raise ImageError("the image array holds NaN")
        white = _white_level(array.dtype)
        if array.min() < 0 or array.max() > white:
            raise ImageError(f"a {array.dtype} image runs from 0 to {white}, not {array.min()} to {array.max()}")
        array = np.rint(array * (255 / white)).astype(np.uint8)
    return Image.fromarray(array)


def _white_level(dtype: np.dtype) -> int:
    if dtype.kind in "bf":
        return 1
    return 65535 if dtype == np.uint16 else 255
