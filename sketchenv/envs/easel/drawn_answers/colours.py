"""How a page would look in a picture, given that picture's colours, lighting and sharpness."""

import numpy as np

from sketchenv.envs.easel.drawn_answers.pixels import blurred, contrast, inner_part, length, some_of

MOST_TINT = 70  # of the paper, in each channel
CUTS = (100, 70, 45, 30)  # in each round of the fit, a pixel that is further from it than this is left out
EDGE = 40  # the least contrast of one


def expected_look(page: np.ndarray, seen: np.ndarray, is_shown: np.ndarray) -> np.ndarray:
    """The `page`, changed all over in whatever way brings it closest to `seen`. Both are uint8 and square.

    Ink is too far from the page, and too local, to be taken for such a change.
    """
    plain = page.astype(np.float32)
    colours, (near, far) = plain / 255, (blurred(page, sigma) for sigma in (1, 2.5))
    layers = [colours, colours**2, (near - plain) / 255, (far - near) / 255]
    ramp = np.linspace(-1, 1, len(page), dtype=np.float32)
    lighting = np.column_stack([ramp, ramp**2 - 1 / 3])

    is_sure = is_shown & inner_part(len(page))
    anywhere, on_edges = some_of(is_sure[::4, ::4], 2000), some_of(is_sure & (contrast(page) > EDGE), 2000)
    at = tuple(np.concatenate([4 * some, others]) for some, others in zip(anywhere, on_edges, strict=True))
    terms = np.hstack([*(layer[at] for layer in layers), lighting[at[0]], lighting[at[1]], np.ones((len(at[0]), 1))])
    changes = seen[at] - plain[at]
    tint = np.median(changes[: len(anywhere[0])], axis=0).clip(-MOST_TINT, MOST_TINT)
    weights = _robust_fit(terms, changes - tint).astype(np.float32)

    by_layer, (by_row, by_column), offset = weights[:12].reshape(4, 3, 3), weights[12:16].reshape(2, 2, 3), weights[16]
    for layer, mixture in zip(layers, by_layer, strict=True):
        plain += layer @ mixture
    plain += (lighting @ by_row)[:, None] + (lighting @ by_column + offset + tint + 0.5)
    return plain.clip(0, 255).astype(np.uint8)


def _robust_fit(terms: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """Ridge regression with Tukey's weights."""
    weights = np.zeros((terms.shape[1], 3))
    for cut in CUTS:
        trust = np.maximum(1 - (length(changes - terms @ weights) / cut) ** 2, 0) ** 2
        trusted = terms.T * trust
        weights = np.linalg.solve(trusted @ terms + 0.1 * np.eye(len(weights)), trusted @ changes)
    return weights
