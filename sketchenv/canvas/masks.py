"""Finds the object in a mask, however a tool saved it. Where that is ambiguous, it says why."""

import functools
import os
from pathlib import Path
from typing import Any

import numpy as np
import scipy.ndimage
from PIL import ExifTags, Image, ImageOps

from sketchenv.canvas.images import ImageError, ImageSource, load_image, open_image

HOW_TO_FIX = "make the one object white and the rest black, or the object opaque and the rest transparent"
MAX_LABELS = 8  # distinct values; a mask with more has soft edges or noise
VOID = 255  # the label for "neither", with which datasets draw a rim around their objects
SURROUNDS = 0.9  # the share of the border that marks a colour as the background, however bright
CLEARLY = 2  # times the contrast along a mask's edge that any other placing of it has
OPAQUE_BLACK = (0, 0, 0, 255)
CORNERS = [0, 0, -1, -1], [0, -1, 0, -1]


def load_mask(source: ImageSource) -> np.ndarray:
    """Read a mask from a file, an array or a Pillow image. Returns uint8 (H, W): 1 on the object, and else 0."""
    if isinstance(source, np.ndarray) and source.ndim == 2 and np.isin(source, (0, 1)).all():
        return source.astype(np.uint8)
    return open_image(source, _find_object).astype(np.uint8)


def load_with_mask(image: ImageSource, mask: ImageSource) -> tuple[np.ndarray, np.ndarray]:
    """An upright picture, and its mask as `load_mask` gives it. Raises `ImageError` unless the two belong together."""
    pixels, target = load_image(image), load_mask(mask)
    orientation = orientation_of(image)
    if orientation != 1 and orientation_of(mask) == 1:
        _check_upright(pixels, target, orientation)
    if pixels.shape[:2] != target.shape:
        raise ImageError(f"the mask has shape {target.shape}, but the image {pixels.shape[:2]}")
    return pixels, target


def orientation_of(source: ImageSource) -> int:
    """The EXIF orientation of a picture that is known to be readable: 1 if it is stored upright."""
    if isinstance(source, str | os.PathLike):
        with Image.open(Path(source).expanduser()) as image:
            return orientation_of(image)
    tag = source.getexif().get(ExifTags.Base.Orientation) if isinstance(source, Image.Image) else 1
    return int(tag) if tag is not None and tag in range(1, 9) else 1


def turned_upright(mask: np.ndarray, orientation: int) -> np.ndarray:
    """A `mask` of a picture's stored pixels, turned as that picture is by its EXIF `orientation`."""
    stored = Image.fromarray(mask)
    stored.getexif()[ExifTags.Base.Orientation] = orientation
    return np.asarray(ImageOps.exif_transpose(stored))


def _check_upright(pixels: np.ndarray, mask: np.ndarray, orientation: int) -> None:
    """Some tools draw a mask on the photo as it is shown, and others on its pixels as they are stored."""
    turned = turned_upright(mask, orientation)
    if turned.shape != pixels.shape[:2]:
        return
    if mask.shape != turned.shape:
        fault = "was drawn on the unturned pixels"
    elif (mask != turned).sum() <= 0.04 * mask.sum() or _follows_edges(pixels, mask, rival=turned):
        return
    else:
        fault = "may have been drawn on the unturned pixels, since it does not clearly follow the upright image's edges"
    raise ImageError(
        f"the image is turned or flipped by its EXIF orientation, {orientation}, but the mask has none and {fault}: "
        "save both upright and without that tag, or give the mask the same tag if it fits the stored pixels"
    )


def _follows_edges(pixels: np.ndarray, mask: np.ndarray, rival: np.ndarray) -> bool:
    """Whether the picture changes across a mask's edge clearly more than across its `rival`'s, or a little way off."""
    small = (128, 128)  # at which a hand-drawn edge is within a pixel or so of the true one
    picture, own, other = (
        np.asarray(Image.fromarray(each).resize(small, Image.Resampling.BOX), np.float32)
        for each in (pixels, mask * np.uint8(255), rival * np.uint8(255))
    )
    slopes = np.array(np.gradient(picture, axis=(0, 1)))

    def contrast(region: np.ndarray) -> float:
        return float(np.linalg.norm((slopes * np.array(np.gradient(region))[..., None]).sum(0), axis=2).sum())

    shifted = [scipy.ndimage.shift(own, (dy, dx), order=0, mode="nearest") for dy in (-5, 5) for dx in (-5, 5)]
    return contrast(own) > CLEARLY * max(contrast(other), float(np.mean([contrast(each) for each in shifted])))


def _find_object(image: Image.Image) -> np.ndarray:
    if image.mode[0] in "IF":
        return _from_values(np.asarray(image, np.float32)[..., None])
    converted = image.convert("RGBA")
    rgba = np.asarray(converted)
    colours, alpha = rgba[..., :3], rgba[..., 3]
    if alpha.min() == 0 and alpha.max() > 0:
        return _from_transparency(colours.astype(np.float32), alpha > alpha.max() / 2)
    if image.mode == "P" and (labelled := _without_void(np.asarray(image))) is not None:
        return labelled
    few: list[Any] = sorted(colour for _, colour in converted.getcolors(2) or ())
    if len(few) == 2 and few[0] == OPAQUE_BLACK and few[1][3] == 255:
        return _from_black_and(np.array(few[1][:3], np.float32), colours)
    return _from_values(colours.astype(np.float32))


def _from_black_and(colour: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """What `_from_values` finds in the usual mask, which is black and one flat `colour`, thirty times as fast."""
    is_coloured, black = pixels[..., colour.argmax()] > 0, np.zeros_like(colour)
    if _border_colour(pixels).any():
        return _object_of_two(~is_coloured, black, colour)
    return _object_of_two(is_coloured, colour, black)


def _from_transparency(colours: np.ndarray, opaque: np.ndarray) -> np.ndarray:
    """The opaque part is the object, unless it is itself a mask of two colours."""
    visible = colours[opaque]
    first = np.median(visible, axis=0)
    distances = abs(visible - first).max(1)
    is_flat = distances.max() < 0.15 * max(visible.max(), 1)
    has_two_colours = not is_flat and _blend_shares(visible, first) is not None
    if opaque.mean() > 0.99 or (has_two_colours and _border(opaque).mean() > 0.5):
        background = np.median(_border(colours)[_border(opaque)], axis=0)
        return _from_values(np.where(opaque[..., None], colours, background))
    if has_two_colours and distances.max() > 200 and (np.ptp(visible, axis=1) < 20).all():
        raise ImageError(f"the mask is black, white and transparent, so either could be the object: {HOW_TO_FIX}")
    return opaque


def _from_values(values: np.ndarray) -> np.ndarray:
    """`values` is (H, W, channels): colours, or labels."""
    brightest = functools.reduce(np.maximum, np.moveaxis(values, 2, 0))  # `max` is slow along a short axis
    if (labelled := _without_void(brightest)) is not None:
        return labelled
    background = _border_colour(values)
    is_white_with_noise = values.min() >= 240 and values.max() <= 255
    if (values == background).all() or is_white_with_noise:
        return np.full(values.shape[:2], values.any())
    codes = values @ 256.0 ** np.arange(values.shape[2])  # one number for each colour
    kinds = np.unique(codes)
    is_labelled = 2 < len(kinds) <= MAX_LABELS
    shares = _blend_shares(values.reshape(-1, values.shape[2]), background)
    if shares is None or (is_labelled and _has_flat_middle(shares.reshape(codes.shape))):
        if not is_labelled:
            raise ImageError(f"the mask has more than two levels: {HOW_TO_FIX}")
        return _from_labels(np.searchsorted(kinds, codes))
    other = shares.reshape(codes.shape) > 0.5
    return _object_of_two(other, np.median(values[other], axis=0), background)


def _object_of_two(other: np.ndarray, other_colour: np.ndarray, border_colour: np.ndarray) -> np.ndarray:
    """`other` marks the colour that holds less of the border. Bright on dark is the rule, and needs no border."""
    if _is_only_corners(other):  # of a close-up, whose object runs off every side
        return ~other
    share = 1 - _border(other).mean()
    if len(other_colour) < 3 or max(border_colour.max(), other_colour.max()) < 32:  # labels, where 0 is no object
        if not other_colour.any() and share < SURROUNDS:
            return ~other
        return other
    is_colour_on_white = border_colour.min() > 200 and np.ptp(other_colour) > 100
    if other_colour.sum() > border_colour.sum() or share >= SURROUNDS or is_colour_on_white:
        return other
    raise ImageError(
        f"the mask's brighter part holds {share:.0%} of its border, so either part could be the object: "
        "save it with 1 for the object and 0 for the rest, or with the rest transparent"
    )


def _is_only_corners(region: np.ndarray) -> bool:
    if region[CORNERS].sum() < 3:
        return False
    pieces, count = scipy.ndimage.label(region)
    in_corners = set(pieces[CORNERS].tolist()) - {0}
    return count >= 3 and len(in_corners) == count


def _blend_shares(pixels: np.ndarray, first: np.ndarray) -> np.ndarray | None:
    """How far each pixel lies from `first` to a second colour, or None unless two colours explain the picture."""
    distances = np.linalg.norm(pixels - first, axis=1)
    span = np.median(pixels[distances > 0.9 * distances.max()], axis=0) - first
    shares = (pixels - first) @ span / (span @ span)
    off_the_line = np.linalg.norm(pixels - first - shares[:, None] * span, axis=1) / np.linalg.norm(span)
    is_neither = (off_the_line > 0.25) | (shares < -0.25) | ((shares > 0.15) & (shares < 0.85))
    is_not_first = is_neither | (shares > 0.15)
    return shares if is_neither.sum() <= 0.3 * is_not_first.sum() else None


def _has_flat_middle(shares: np.ndarray) -> bool:
    """Whether some of what lies between the two colours is an area, and not just a soft edge."""
    return bool(scipy.ndimage.binary_erosion((shares > 0.15) & (shares < 0.85), iterations=3).any())


def _without_void(labels: np.ndarray) -> np.ndarray | None:
    """The object of small labels inside a void rim, or None if the mask is of another kind."""
    is_label, is_void = (labels > 0) & (labels < 128), labels == VOID
    if not (is_label.any() and is_void.any() and (is_label | is_void | (labels == 0)).all()):
        return None
    edge = is_label & scipy.ndimage.binary_dilation(~is_label)
    if (edge & scipy.ndimage.binary_dilation(is_void)).sum() < 0.5 * edge.sum() or _is_thin(is_label):
        return None  # noise, or a soft edge, of a white object
    return _one_object(np.where(is_label, labels, 0), is_label)


def _from_labels(labels: np.ndarray) -> np.ndarray:
    """Several flat values: the border's is the background, and one that only draws a thin rim is left out."""
    counts = np.bincount(_border(labels))
    if counts.max() <= 0.5 * counts.sum():
        raise ImageError(f"the mask has more than two levels, and none is the background: {HOW_TO_FIX}")
    inside = labels != counts.argmax()
    outermost = np.bincount(labels[inside & scipy.ndimage.binary_dilation(~inside)])
    rim = labels == outermost.argmax()
    if outermost.max() >= SURROUNDS * outermost.sum() and _is_thin(rim, share_of_side=0.02):
        inside &= ~rim
    return _one_object(labels, inside)


def _one_object(labels: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Labels that touch are parts of one object."""
    count = len(np.unique(labels[inside]))
    if count > 1 and scipy.ndimage.label(inside, np.ones((3, 3)))[1] > 1:
        raise ImageError(f"the mask has more than two levels, which mark {count} separate objects: {HOW_TO_FIX}")
    return inside


def _is_thin(region: np.ndarray, share_of_side: float = 0) -> bool:
    return not scipy.ndimage.binary_erosion(region, iterations=2 + round(share_of_side * max(region.shape))).any()


def _border_colour(values: np.ndarray) -> np.ndarray:
    """That of the border's pixel which is nearest to their median."""
    border = _border(values)
    return border[abs(border - np.median(border, axis=0)).sum(1).argmin()]


def _border(picture: np.ndarray) -> np.ndarray:
    return np.concatenate([picture[0], picture[-1], picture[:, 0], picture[:, -1]])
