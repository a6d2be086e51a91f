"""The expert painter: a seeded search for the next stroke, judged by the exact score.

Candidates start where the canvas is most wrong, and the best few climb by small random changes. A candidate's
colour is solved by least squares, so the search spends its trials on shape. Every candidate lies on the tool's
integer grid, so the call that it becomes draws the very pixels that were judged.
"""

import math

import numpy as np

from sketchenv.canvas.jit import inlined, kernel
from sketchenv.canvas.raster import (
    BAND,
    END_OPACITY,
    END_RADIUS,
    START_OPACITY,
    START_RADIUS,
    STROKE_SIZE,
    Scratch,
    blend_row,
    colour_pattern,
    empty_spans,
    find_nearest,
    flatten,
    row_range,
    row_scratch,
    take_weights,
    unit,
)
from sketchenv.canvas.rng import uniform
from sketchenv.canvas.score import (
    EDGE_IOU_TERM,
    EDGES_IN_BOTH,
    EDGES_IN_EITHER,
    ERROR,
    L1_TERM,
    SCORE_TERM,
    Painting,
    rescore,
)
from sketchenv.canvas.simd import (
    LANES,
    any_lane,
    lane_numbers,
    load,
    load_rgb,
    splat,
    store,
    to_float,
    where,
)
from sketchenv.canvas.trials import copy_rows, roll_back, trial_copy
from sketchenv.envs.easel.brush import SCALE

TRIALS = 850  # candidates a stroke, at effort 1
FRESH_SHARE = 0.2  # of the trials, spent on new candidates
FINALISTS = 4  # that start to climb, at effort 1
EARLY_COLOUR_WEIGHT = 3.0
TINT = 10  # from here on, a candidate's values shift the solved colour


def best_stroke(painting: Painting, share_left: float, seed: tuple[int, ...], effort: float = 1.0) -> np.ndarray:
    """The best stroke that the search finds, given the share of the budget that will remain after it.

    Time grows in proportion to `effort`. If nothing helps, the stroke is transparent.
    """
    if not 0 < effort <= 1000:
        raise ValueError(f"effort must be above 0 and at most 1000, not {effort}")
    rng = np.random.SeedSequence([part % 2**64 for part in seed]).generate_state(1, np.uint64)
    return _search(painting, trial_copy(painting), max(round(TRIALS * effort), 10), float(share_left), rng)


@kernel
def _search(base: Painting, trial: Painting, trials: int, share_left: float, rng: np.ndarray) -> np.ndarray:
    weights, need = np.empty((base.size[0], base.canvas.shape[1]), np.float32), _cumulative_need(base)
    candidate, stroke = np.zeros(STROKE_SIZE), np.zeros(STROKE_SIZE, np.float32)
    scratch = row_scratch(weights.shape[1], BAND)
    best, best_value = stroke.copy(), _value(base, share_left)

    fresh = int(trials * FRESH_SHARE)
    finalists = max(1, int(FINALISTS * math.sqrt(trials / TRIALS)))
    candidates, values = np.zeros((finalists, STROKE_SIZE)), np.full(finalists, -np.inf)
    rounds = int(math.log2(finalists)) + 2  # each halves the finalists, and the winner gets two
    round_length = (trials - fresh) // rounds + 1
    for number in range(trials):
        if number < fresh:
            slot = _weakest(values, finalists)
            _propose(candidate, base, need, rng)
        else:
            if number > fresh and (number - fresh) % round_length == 0:
                finalists = _keep_better_half(candidates, values, finalists)
            slot = number % finalists
            copy_rows(candidates[slot], candidate, 0, STROKE_SIZE)
            _mutate(candidate, rng)
            if _is_same(candidate, candidates[slot]):
                continue
        value = _try(base, trial, candidate, stroke, scratch, weights, share_left)
        if value >= values[slot]:
            values[slot] = value
            copy_rows(candidate, candidates[slot], 0, STROKE_SIZE)
        if value > best_value:
            best, best_value = stroke.copy(), value
    return best


@inlined
def _weakest(values: np.ndarray, count: int) -> int:
    weakest = 0
    for index in range(count):
        if values[index] < values[weakest]:
            weakest = index
    return weakest


@inlined
def _keep_better_half(candidates: np.ndarray, values: np.ndarray, count: int) -> int:
    kept = max(1, count // 2)
    for last in range(count - 1, kept - 1, -1):
        dropped = _weakest(values, last + 1)
        if dropped != last:
            values[dropped] = values[last]
            copy_rows(candidates[last], candidates[dropped], 0, STROKE_SIZE)
    return kept


@inlined
def _is_same(changed: np.ndarray, tried: np.ndarray) -> bool:
    """Whether a change has only pushed against a limit, as a full opacity's often does."""
    for index in range(STROKE_SIZE):
        if (unit(changed[index]) if index < TINT else changed[index]) != tried[index]:
            return False
    return True


@inlined
def _jitter(rng: np.ndarray) -> float:
    """Bell-shaped about zero, with unit variance."""
    return 2 * (uniform(rng) + uniform(rng) + uniform(rng) - 1.5)


@inlined
def _value(painting: Painting, share_left: float) -> float:
    """The score, leaning from edges towards colour while strokes remain: details laid early get painted over."""
    score, l1, edge_iou = painting.terms[SCORE_TERM], painting.terms[L1_TERM], painting.terms[EDGE_IOU_TERM]
    return score - share_left * (EARLY_COLOUR_WEIGHT * l1 + 0.18 * edge_iou)


@kernel
def _cumulative_need(painting: Painting) -> np.ndarray:
    """A running sum, over the blocks of eight pixels, of how much score each still has to give."""
    height, blocks, _ = painting.tallies.shape
    need, running = np.empty(height * blocks), 0.0
    for y in range(height):
        for block in range(blocks):
            tally = painting.tallies[y, block]
            missed = tally[EDGES_IN_EITHER] - tally[EDGES_IN_BOTH]
            running += 1e-9 + (tally[ERROR] / (24 * 255) + 0.2 * missed / LANES) ** 2
            need[y * blocks + block] = running
    return need


@kernel
def _propose(candidate: np.ndarray, painting: Painting, need: np.ndarray, rng: np.ndarray) -> None:
    height, width = painting.size[0], painting.size[1]
    chosen = min(np.searchsorted(need, uniform(rng) * need[-1]), len(need) - 1)  # in proportion to its need
    row, block = divmod(chosen, len(need) // height)
    x, y = (block + uniform(rng)) * LANES / width, (row + 0.5) / height
    reach = 0.02 + 0.35 * uniform(rng) ** 2
    dx, dy = reach * _jitter(rng) * 0.7, reach * _jitter(rng) * 0.7
    candidate[0], candidate[1], candidate[4], candidate[5] = x - dx, y - dy, x + dx, y + dy
    candidate[2], candidate[3] = x + 0.3 * reach * _jitter(rng), y + 0.3 * reach * _jitter(rng)
    candidate[START_RADIUS] = candidate[END_RADIUS] = uniform(rng) ** 5
    candidate[START_OPACITY] = candidate[END_OPACITY] = 1 - 0.25 * uniform(rng)
    candidate[TINT:] = 0


@kernel
def _mutate(candidate: np.ndarray, rng: np.ndarray) -> None:
    """Change one thing: a point, the position, a radius, an opacity or the tint."""
    choice, size = uniform(rng), 0.05 + uniform(rng) ** 2
    length = abs(candidate[4] - candidate[0]) + abs(candidate[5] - candidate[1])
    span = length + (candidate[START_RADIUS] + candidate[END_RADIUS]) / 4
    step = size * (0.02 + 0.2 * span)
    if choice < 0.55:
        point = 2 * int(uniform(rng) * 3)
        step *= 1.5 if point == 2 else 1.0
        candidate[point] += step * _jitter(rng)
        candidate[point + 1] += step * _jitter(rng)
    elif choice < 0.62:
        dx, dy = step * _jitter(rng) / 2, step * _jitter(rng) / 2
        for point in (0, 2, 4):
            candidate[point] += dx
            candidate[point + 1] += dy
    elif choice < 0.82:
        radius = START_RADIUS + 2 * int(uniform(rng) * 2)  # at either end
        candidate[radius] += size * (0.04 + 0.25 * candidate[radius]) * _jitter(rng)
    elif choice < 0.92:
        opacity = START_OPACITY + 2 * int(uniform(rng) * 2)
        candidate[opacity] += 0.4 * size * _jitter(rng)
    else:
        lighter = 0.1 * size * _jitter(rng)
        for channel in range(TINT, TINT + 3):
            candidate[channel] += lighter + 0.02 * size * _jitter(rng)


@kernel
def _try(
    base: Painting,
    trial: Painting,
    candidate: np.ndarray,
    stroke: np.ndarray,
    scratch: Scratch,
    weights: np.ndarray,
    share_left: float,
) -> float:
    """Write the candidate's stroke into `stroke` and return its value. `trial` ends up equal to `base` again."""
    for index in range(TINT):
        candidate[index] = unit(candidate[index])
        ticks = round(candidate[index] * SCALE)
        stroke[index] = (0 if ticks == 1 else ticks) / SCALE  # a path of 0s and 1s would be refused as unscaled
    cones, spans = flatten(stroke, base.size[0], base.size[1]), empty_spans(base.canvas)
    top, bottom = row_range(cones)
    for band in range(top, bottom, BAND):
        find_nearest(cones, band, band + BAND, scratch)
        for y in range(band, min(band + BAND, bottom)):
            spans[y, 0], spans[y, 1] = take_weights(cones, scratch, y - band, weights[y])

    solved = _solve_colour(base, weights, spans, top, bottom)
    for channel in range(3):
        stroke[TINT + channel] = min(max(round(solved[channel] + 255 * candidate[TINT + channel]), 0), 255) / 255
    pattern = colour_pattern(stroke)
    for y in range(top, bottom):
        spans[y, 0], spans[y, 1], _ = blend_row(trial.canvas, y, spans[y, 0], spans[y, 1], weights[y], pattern)
    rescore(trial, spans)
    value = _value(trial, share_left)
    roll_back(base, trial, spans)
    return value


@kernel
def _solve_colour(
    painting: Painting, weights: np.ndarray, spans: np.ndarray, top: int, bottom: int
) -> tuple[float, float, float]:
    """The colour that, blended with these weights, leaves the least squared error."""
    red, green, blue, mass, stride = splat(0.0), splat(0.0), splat(0.0), splat(0.0), weights.shape[1]
    for y in range(top, bottom):
        for x in range(spans[y, 0], spans[y, 1], LANES):
            weight = where(lane_numbers() < painting.size[1] - x, load(weights, y * stride + x), 0.0)
            if any_lane(weight > 0.0):
                drawn = load_rgb(painting.canvas, (y * stride + x) * 3)
                wanted = load_rgb(painting.reference, (y * stride + x) * 3)
                red += weight * (to_float(wanted[0]) - (1.0 - weight) * to_float(drawn[0]))
                green += weight * (to_float(wanted[1]) - (1.0 - weight) * to_float(drawn[1]))
                blue += weight * (to_float(wanted[2]) - (1.0 - weight) * to_float(drawn[2]))
                mass += weight * weight
    lanes = np.empty((4, LANES), np.float32)
    for row, vector in enumerate((red, green, blue, mass)):
        store(lanes, row * LANES, vector)
    divisor = lanes[3].sum() + 1e-9
    return lanes[0].sum() / divisor, lanes[1].sum() / divisor, lanes[2].sum() / divisor
