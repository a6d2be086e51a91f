"""The kernel that ends a step of the tensor batch: it counts, pays, restarts, and writes all that the caller gets."""

import triton
import triton.language as tl

from sketchenv.canvas.fused.cones import STROKE_SIZE, read_stroke
from sketchenv.canvas.fused.tallies import TOTALS, terms_of

TERMS = tl.constexpr(TOTALS.value + 2)  # with the steps and the refusals
BLOCK = tl.constexpr(8192)  # bytes


@triton.jit(do_not_specialize=["count", "stretch", "height", "width"], do_not_specialize_on_alignment=["strokes"])
def finish_step(
    strokes: tl.tensor,
    pictures: tl.tensor,
    final_pictures: tl.tensor,
    numbers: tl.tensor,
    names: tl.tensor,
    flags: tl.tensor,
    paintings: tl.tuple,
    starts: tl.tuple,
    dealt: tl.tensor,
    painted: tl.tensor,
    totals: tl.tensor,
    is_tallied: tl.tensor,
    weights: tl.tensor,
    count: tl.int32,
    stretch: tl.int32,
    height: tl.int32,
    width: tl.int32,
    picture_bytes: tl.int32,
    RESTARTS_NEXT_STEP: tl.constexpr,
    SHOWN_TERMS: tl.constexpr,
) -> None:
    """One program for each env, whose stroke has been drawn on `painted` and counted in `totals`.

    The five tensors after `strokes` are the results, with a column for each env. `numbers` has the reward, and then a
    *report*: the progress, and the terms that have a bit in `SHOWN_TERMS`. `names` has the task and the level, and
    `flags` has terminated, truncated, invalid and the infos' mask. Same-step resets give `final_pictures`, and the
    three get the same again for the episode that has ended, but for the reward, terminated and truncated.

    `weights` has three rows, by which a reward weighs the terms: before a step, after one, and after the last.
    """
    env = tl.program_id(0).to(tl.int64)
    references, terms, canvases, tasks, levels, budgets, all_steps, all_refusals, _finished, running = paintings
    next_references, next_terms, next_tasks, next_levels, next_budgets = starts
    task, level, budget = tl.load(tasks + env), tl.load(levels + env), tl.load(budgets + env)
    steps, refusals, taken = tl.load(all_steps + env), tl.load(all_refusals + env), tl.load(dealt + env)
    before = _with_counts(_read_terms(terms + env * TOTALS), steps, refusals)

    _, is_finite = read_stroke(strokes + env * STROKE_SIZE)
    playing = steps < budget
    invalid = playing & ~is_finite
    steps, refusals = steps + playing.to(tl.int64), refusals + invalid.to(tl.int64)
    after = _with_counts(terms_of(totals + env * TOTALS, height, width), steps, refusals)
    terminated = playing & (steps >= budget)
    reward = _weighed(after, weights + tl.where(terminated, 2, 1) * TERMS) - _weighed(before, weights)
    tl.store(numbers + env, tl.where(playing, reward, 0.0).to(tl.float32))

    at, second = env * picture_bytes, count.to(tl.int64) * picture_bytes
    played = after, steps, budget, task, level, invalid
    restarts = terminated if final_pictures is not None else ~playing & RESTARTS_NEXT_STEP
    row = env * stretch + taken % stretch
    if restarts:
        task, level, budget = tl.load(next_tasks + row), tl.load(next_levels + row), tl.load(next_budgets + row)
        steps, refusals, taken = steps * 0, refusals * 0, taken + 1
        after = _with_counts(_read_terms(next_terms + row * TOTALS), steps, refusals)

    tl.store(flags + env, terminated), tl.store(flags + count + env, False)
    places = numbers + count + env, names + env, flags + 2 * count + env
    places = _report(places, count, (after, steps, budget, task, level, invalid & ~restarts), True, SHOWN_TERMS)
    if final_pictures is not None:
        _report(places, count, played, terminated, SHOWN_TERMS)

    tl.debug_barrier()  # every warp has read the state before one overwrites it
    tl.store(tasks + env, task), tl.store(levels + env, level), tl.store(budgets + env, budget)
    tl.store(all_steps + env, steps), tl.store(all_refusals + env, refusals), tl.store(dealt + env, taken)
    tl.store(running + env, steps < budget), tl.store(is_tallied + env, ~restarts)
    for index in tl.static_range(TOTALS):
        tl.store(terms + env * TOTALS + index, after[index])
        tl.store(totals + env * TOTALS + index, 0, restarts)

    done = 0
    while done < picture_bytes:
        offsets = tl.multiple_of(done, BLOCK) + tl.arange(0, BLOCK)
        inside = offsets < picture_bytes
        reference, canvas = tl.load(references + at + offsets, inside), tl.load(painted + at + offsets, inside)
        if final_pictures is not None:
            tl.store(final_pictures + at + offsets, reference, inside)
            tl.store(final_pictures + second + at + offsets, canvas, inside)
        shown = pictures + at + offsets, pictures + second + at + offsets
        if restarts:  # each branch stores for itself: to merge their bytes would unpack every one
            next_reference = tl.load(next_references + row * picture_bytes + offsets, inside)
            _store_in((shown[0], references + at + offsets), next_reference, inside)
            white = tl.full([BLOCK], 255, tl.uint8)
            _store_in((shown[1], canvases + at + offsets, painted + at + offsets), white, inside)
        else:
            tl.store(shown[0], reference, inside)
            _store_in((shown[1], canvases + at + offsets), canvas, inside)
        done += BLOCK


@triton.jit
def _store_in(places: tl.tuple, values: tl.tensor, mask: tl.tensor) -> None:
    for index in tl.static_range(len(places)):
        tl.store(places[index], values, mask)


@triton.jit
def _read_terms(terms: tl.tensor) -> tl.tuple:
    found = ()
    for index in tl.static_range(TOTALS):
        found += (tl.load(terms + index),)
    return found


@triton.jit
def _with_counts(terms: tl.tuple, steps: tl.tensor, refusals: tl.tensor) -> tl.tuple:
    terms += (steps.to(tl.float64), refusals.to(tl.float64))
    return terms


@triton.jit
def _weighed(terms: tl.tuple, weights: tl.tensor) -> tl.tensor:
    total = terms[0] * tl.load(weights)
    for index in tl.static_range(1, TERMS):
        total += terms[index] * tl.load(weights + index)
    return total


@triton.jit
def _report(
    places: tl.tuple, count: tl.tensor, episode: tl.tuple, is_shown: tl.tensor, SHOWN_TERMS: tl.constexpr
) -> tl.tuple:
    """Write an episode's progress and its infos, which are zero unless it `is_shown`. Returns the next free places."""
    numbers, names, flags = places
    terms, steps, budget, task, level, invalid = episode
    tl.store(numbers, tl.div_rn(steps.to(tl.float32), tl.maximum(budget, 1).to(tl.float32)))
    for index in tl.static_range(TERMS):
        if SHOWN_TERMS >> index & 1:
            numbers += count
            tl.store(numbers, tl.where(is_shown, terms[index], 0.0).to(tl.float32))
    tl.store(names, tl.where(is_shown, task, 0)), tl.store(names + count, tl.where(is_shown, level, 0))
    tl.store(flags, invalid & is_shown), tl.store(flags + count, is_shown)
    return numbers + count, names + 2 * count, flags + 2 * count
