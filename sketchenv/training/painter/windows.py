"""What the painter sees: a small window laid along each stroke that it considers.

A window bends with its stroke and grows with it. So the network meets the same picture whatever the stroke's place,
direction and size, and needs no training for a canvas of another size. The channels are written by hand.

A *shape* is a stroke without its colour, as in `gain_kernels`. Tensors here begin with (canvas, shape).
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from typing_extensions import override

from sketchenv.canvas.raster import radius_span
from sketchenv.canvas.score import EDGE_THRESHOLD
from sketchenv.canvas.tensors import edge_strength, luma
from sketchenv.training.painter.gain_kernels import TINT

INNER, BEYOND = 12, (0.22, 0.55, 1.0)  # the sections along the curve, and how far past each end others lie
SECTIONS, POINTS = INNER + 2 * len(BEYOND), 11  # a section is a line of points across the stroke
CHANNELS, FACTS, SURROUNDINGS = 6, 13, 9


class Scene:
    """A batch of observations, as the planes that windows are cut from."""

    def __init__(self, observations: Mapping[str, Any], device: torch.device | str) -> None:
        self.canvas, self.reference, progress = (
            torch.as_tensor(observations[key], device=device).float() for key in ("canvas", "reference", "progress")
        )
        self.share_left = 1 - progress[:, 0]
        self.height, self.width = self.canvas.shape[1:3]
        self.size = torch.linspace(self.width, self.height, 2, device=device)  # both, with no upload
        self.radius_range = radius_span(self.height, self.width)

        red, green, blue = self.reference.unbind(3)
        canvas_luma, reference_luma = luma(self.canvas), luma(self.reference)
        errors = (self.canvas - self.reference).abs()
        self.error = (errors[..., 0] + errors[..., 1] + errors[..., 2]) / 3  # `mean` is slow over so short an axis
        drawn, wanted = (edge_strength(grey) / EDGE_THRESHOLD for grey in (canvas_luma, reference_luma))
        colours = reference_luma, (red - green) / 2, (red + green) / 4 - blue / 2, canvas_luma
        self.planes = torch.stack([*colours, self.error, _soft_step(wanted), _soft_step(drawn)], 1)

        self.wanted_edges, self.wrong_edges = wanted > 1, (wanted > 1) ^ (drawn > 1)
        wrong = self.wrong_edges.float().mean((1, 2))
        either = ((wanted > 1) | (drawn > 1)).float().mean((1, 2))
        self.edge_iou = 1 - wrong / (either + 1e-7)
        self.edge_rarity = 1 / (either + 0.01)  # the fewer the edges, the more each one counts


def _soft_step(strength: Tensor) -> Tensor:
    return 1 - 1 / (1 + strength * strength)


def seed_shapes(scene: Scene, draws: Tensor) -> Tensor:
    """Straight strokes of random size and direction, where the canvas is most wrong. `draws` is uniform, (B, n, 4)."""
    place, girth, length, turn = draws.unbind(2)
    progress = 1 - scene.share_left[:, None]
    need = scene.error / 255 + 0.1 * scene.wrong_edges * progress[..., None] + 0.01
    need = functional.avg_pool2d(need[:, None], 2, ceil_mode=True)[:, 0].square()
    running_need = need.flatten(1).cumsum(1)
    evenly = (place + torch.arange(place.shape[1], device=place.device)) / place.shape[1]
    cells = torch.searchsorted(running_need, evenly * running_need[:, -1:]).clamp(max=running_need.shape[1] - 1)
    centres = 2.0 * torch.stack([cells % need.shape[2], cells // need.shape[2]], 2) + 1

    radii = (scene.radius_range + 0.5) ** (girth ** (1 + 3 * progress))  # ever more of them thin
    directions = torch.stack([(2 * math.pi * turn).cos(), (2 * math.pi * turn).sin()], 2)
    halves = directions * ((radii + 3) * (1 + 2.5 * length))[..., None]
    path = (torch.stack([centres - halves, centres, centres + halves], 2) / scene.size).clamp(0, 1)
    radius, opacity = (radii - 0.5) / scene.radius_range, torch.full_like(radii, 0.9)
    return torch.cat(
        [path.flatten(2), torch.stack([radius, opacity, radius, opacity, torch.zeros_like(opacity)], 2)], 2
    )


class Frame(NamedTuple):
    """Where a stroke lies, in pixels."""

    points: Tensor  # (B, n, 3, 2): its start, its middle and its end
    directions: Tensor  # (B, n, 3, 2): of the curve at each, as unit vectors
    radii: Tensor  # (B, n, 2)
    length: Tensor  # (B, n)
    overhang: Tensor  # (B, n): how far the window reaches past each end
    half_width: Tensor  # (B, n): and to each side


class Window(NamedTuple):
    """What the network sees of each stroke."""

    frame: Frame
    sections: Tensor  # (B, n * SECTIONS, CHANNELS * POINTS)
    facts: Tensor  # (B, n, FACTS): of the stroke and of the painting as a whole
    # (B, n): 1 if the stroke would lighten the canvas, else -1. Brightness is flipped by it, so both look alike.
    polarity: Tensor
    means: Tensor  # (B, 4, n), under the stroke: the reference's brightness and two hues, and the canvas's brightness


def sideways(directions: Tensor) -> Tensor:
    """`directions`, (..., 2), turned by a right angle."""
    return torch.stack([-directions[..., 1], directions[..., 0]], -1)


class WindowCutter(nn.Module):
    """Cuts each shape's `Window` from a scene.

    It has no weights, and is a module so that its tables move to the network's device.
    """

    point_weights: Tensor
    direction_weights: Tensor
    overshoots: Tensor
    offsets: Tensor

    def __init__(self) -> None:
        super().__init__()
        beyond, even = torch.tensor(BEYOND), torch.linspace(-1, 1, POINTS)
        t = torch.cat([torch.zeros_like(beyond), torch.linspace(0, 1, INNER), torch.ones_like(beyond)])
        # Leaning a little towards the chord gives a direction to an end that lies on the control point.
        leaning = 0.02 + 0.96 * t
        tables = {
            "point_weights": torch.stack([(1 - t) ** 2, 2 * t * (1 - t), t * t]),
            "direction_weights": torch.stack([leaning - 1, 1 - 2 * leaning, leaning]),
            "overshoots": torch.cat([-beyond.flip(0), torch.zeros(INNER), beyond]),
            "offsets": even * (0.7 + 0.3 * even * even),  # closer together near the middle
        }
        for name, table in tables.items():
            self.register_buffer(name, table, persistent=False)

    @torch.no_grad()
    @override
    def forward(self, scene: Scene, shapes: Tensor) -> Window:
        controls = shapes[..., :6].unflatten(2, (3, 2)) * scene.size
        by_axis = controls.permute(3, 0, 1, 2)
        centres, directions = by_axis @ self.point_weights, by_axis @ self.direction_weights + 1e-3
        directions = directions / (directions[0] ** 2 + directions[1] ** 2).sqrt()
        frame = _frame(controls, directions, 0.5 + shapes[..., 6:9:2] * scene.radius_range)

        # Each is (axis, B, point, n, section), which keeps the longest runs of the work below contiguous.
        centres = (centres + directions * frame.overhang[..., None] * self.overshoots)[:, :, None]
        across = (torch.stack([-directions[1], directions[0]]) * frame.half_width[..., None])[:, :, None]
        grid = torch.addcmul(centres, across, self.offsets[:, None, None]) * (2 / scene.size).view(2, 1, 1, 1, 1) - 1
        points = grid.flatten(3).permute(1, 2, 3, 0).contiguous()
        samples = functional.grid_sample(scene.planes, points, padding_mode="border", align_corners=False)
        samples = samples.unflatten(3, (-1, SECTIONS))

        means = self._means_under_stroke(samples[:, :4], frame)
        polarity = torch.where(means[:, 0] > means[:, 3], 1.0, -1.0)
        channels = _channels(samples, means, polarity, is_on_canvas=grid.abs().amax(0) < 1)
        facts = _facts(scene, shapes, frame, means[:, 0], polarity)
        return Window(frame, channels.flatten(3).flatten(1, 2).transpose(1, 2), facts, polarity, means)

    def _means_under_stroke(self, samples: Tensor, frame: Frame) -> Tensor:
        """(B, plane, n)."""
        along = samples @ ((self.overshoots == 0) / INNER)
        from_middle = self.offsets.abs()[:, None] * frame.half_width[:, None]
        cover = (1.2 * frame.radii.mean(2)[:, None] + 0.3 - from_middle).clamp(0, 1)
        return (along * cover[:, None]).sum(2) / cover.sum(1, keepdim=True)


def _frame(controls: Tensor, directions: Tensor, radii: Tensor) -> Frame:
    start, control, end = controls.unbind(2)
    points = torch.stack([start, (start + end) / 4 + control / 2, end], 2)
    length, radius = points.diff(dim=2).norm(dim=3).sum(2), radii.mean(2)
    at_ends, chord = directions.permute(3, 1, 2, 0), functional.normalize(end - start + 1e-3, dim=2)
    return Frame(
        points=points,
        directions=torch.stack([at_ends[0], chord, at_ends[-1]], 2),
        radii=radii,
        length=length,
        overhang=radius + 3 + 0.3 * length,
        half_width=1.4 * radius + 4.5,
    )


def _channels(samples: Tensor, means: Tensor, polarity: Tensor, is_on_canvas: Tensor) -> Tensor:
    """Colours count from the reference's mean under the stroke, which is about the colour that it will get.

    The constants bring each channel to about zero mean and unit spread.
    """
    _, _, _, canvas_luma, error, wanted_edges, drawn_edges = samples.unbind(1)
    reference = samples[:, :3] - means[:, :3, None, :, None]
    canvas, flip = canvas_luma - means[:, 0, None, :, None], 2 * polarity[:, None, :, None]
    channels = (
        flip * reference[:, 0] / (reference[:, 0].abs() + 32),
        flip * canvas / (canvas.abs() + 32),
        (reference.abs().sum(1) / 40).sqrt() - 0.6,
        (error / 24).sqrt() * is_on_canvas - 0.8,
        2 * wanted_edges * is_on_canvas - 0.6,
        2 * drawn_edges - 0.4,
    )
    return torch.stack(channels, 1)


def _facts(scene: Scene, shapes: Tensor, frame: Frame, brightness: Tensor, polarity: Tensor) -> Tensor:
    start, middle, end = frame.points.unbind(2)
    bulge, chord = (middle - (start + end) / 2) / (frame.length[..., None] + 1), frame.directions[:, :, 1]
    of_painting = 3 * scene.share_left - 1.5, 3 * scene.edge_iou - 1, scene.edge_rarity.log() - 1
    facts = (
        *frame.radii.log().unbind(2),
        frame.length.log1p() - 3,
        4 * (bulge * sideways(chord)).sum(2),
        4 * (bulge * chord).sum(2),
        *(4 * shapes[..., 7:10:2] - 3).unbind(2),
        10 * shapes[..., TINT] * polarity,
        (brightness / 128 - 1) * polarity,
        brightness / 64 - 2,
        *(fact[:, None].expand_as(polarity) for fact in of_painting),
    )
    return torch.stack(facts, 2)


def surroundings(scene: Scene, window: Window) -> Tensor:
    """(B, n, SURROUNDINGS): each stroke's place, direction and colours, which its window hides.

    The score is blind to them, but a user's reward may not be.
    """
    place = 4 * window.frame.points[:, :, 1] / scene.size - 2
    right, down = window.frame.directions[:, :, 1].unbind(2)
    slant = right * right - down * down, 2 * right * down  # the same for a stroke and its reverse
    brightness, red_green, yellow_blue, canvas_brightness = window.means.unbind(1)
    colours = brightness / 32 - 4, red_green / 12, yellow_blue / 12, canvas_brightness / 64 - 2
    return torch.stack([*place.unbind(2), *slant, *colours, window.polarity], 2)
