"""The stroke, the score and a colour space, written straight from their definitions."""

import struct

import numpy as np
import PIL.Image
import PIL.ImageCms
import scipy.ndimage
import skimage.metrics


def edges(image):
    luma = np.asarray(PIL.Image.fromarray(image).convert("L")).astype(np.int32)
    return scipy.ndimage.sobel(luma, 0) ** 2 + scipy.ndimage.sobel(luma, 1) ** 2 > 20808


def similarity(canvas, reference, reference_edges=None):
    ssim = skimage.metrics.structural_similarity(canvas, reference, channel_axis=-1, data_range=255)
    l1 = abs(canvas.astype(int) - reference).mean() / 255
    drawn, wanted = edges(canvas), edges(reference) if reference_edges is None else reference_edges
    union = (drawn | wanted).sum()
    edge_iou = (drawn & wanted).sum() / union if union else 1.0
    return 0.5 * ssim + 0.3 * (1 - l1) + 0.2 * edge_iou, ssim, l1, edge_iou


def stroke_field(stroke, height, width, samples=1001):
    """Each pixel's distance to the disc at each t, as (samples, H, W), and the opacity at each t."""
    stroke = np.clip(np.asarray(stroke, np.float32).astype(float), 0, 1)
    t = np.linspace(0, 1, samples)[:, None]
    start, control, end = stroke[:6].reshape(3, 2) * (width, height)
    x, y = ((1 - t) ** 2 * start + 2 * t * (1 - t) * control + t**2 * end).T[:, :, None, None]
    radius, opacity = ((1 - t) * stroke[6:8] + t * stroke[8:10]).T[:, :, None, None]
    rows, columns = np.mgrid[:height, :width] + 0.5
    return np.hypot(columns - x, rows - y) - (0.5 + radius * (min(height, width) / 4 - 0.5)), opacity


def draw_stroke(canvas, stroke):
    distances, opacity = stroke_field(stroke, *canvas.shape[:2])
    nearest = distances.min(0)
    last_nearest = len(distances) - 1 - (distances[::-1] <= nearest + 1e-9).argmax(0)
    weight = np.clip(0.5 - nearest, 0, 1) * opacity[last_nearest, 0, 0]
    colour = 255 * np.clip(stroke[10:], 0, 1)
    return np.round(canvas + (colour - canvas) * weight[..., None]).astype(np.uint8)


def display_p3():
    """An ICC profile: sRGB's, with the primaries of Display P3."""
    profile = bytearray(PIL.ImageCms.ImageCmsProfile(PIL.ImageCms.createProfile("sRGB")).tobytes())
    primaries = {
        b"rXYZ": (0.5151, 0.2412, -0.0011),
        b"gXYZ": (0.292, 0.6922, 0.0419),
        b"bXYZ": (0.1571, 0.0666, 0.7841),
    }
    for tag, xyz in primaries.items():
        [start] = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, start + 8, *(round(65536 * value) for value in xyz))
    return bytes(profile).replace("sRGB".encode("utf-16-be"), "P3  ".encode("utf-16-be"))


def p3_to_srgb(pixels):
    values = pixels / 255
    linear = np.where(values > 0.04045, ((values + 0.055) / 1.055) ** 2.4, values / 12.92)
    linear = (linear @ np.array([[1.2249, -0.2249, 0], [-0.042, 1.042, 0], [-0.0196, -0.0786, 1.0982]]).T).clip(0, 1)
    return 255 * np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)
