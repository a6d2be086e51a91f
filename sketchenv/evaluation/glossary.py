"""What each figure is called, what it means, and which way is better."""

import math
from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple

from sketchenv.core.review import Review
from sketchenv.evaluation.figures import CAUSES


class Heading(NamedTuple):
    """A figure's heading in a table, its meaning, and which way is better."""

    label: str
    meaning: str
    better: Literal["higher", "lower", ""] = ""


INVALID_BY_CAUSE = [f"invalid_{cause}" for cause in CAUSES]
SOLVER_FIGURES = ("unaided", "by_solver", "solver_calls")
FIGURES = {
    "score": Heading("Final", "The score at the episode's end, from 0 to 1.", "higher"),
    "half": Heading("@50%", "The score when half of the budget of steps was spent.", "higher"),
    "auc": Heading("AUC", "The mean score over the budget's steps, which rewards gaining early.", "higher"),
    "best": Heading("Best", "The highest score after any step.", "higher"),
    "gap": Heading("Gap", "Best minus Final: what was gained and then lost again.", "lower"),
    "invalid": Heading("Invalid", "The share of steps that were refused. Each still costs a step.", "lower"),
    "invalid_unreadable": Heading(CAUSES["unreadable"], "The reply held no one clear call or answer.", "lower"),
    "invalid_cut_off": Heading(CAUSES["cut_off"], "The reply reached its token limit.", "lower"),
    "invalid_arguments": Heading(CAUSES["arguments"], "No such tool, or a missing or impossible value.", "lower"),
    "invalid_rules": Heading(CAUSES["rules"], "A well-formed move that the task forbids, as into a wall.", "lower"),
    "invalid_turns": Heading(
        "Invalid turns", "The share of turns with a refused step, or with nothing but a refused zoom.", "lower"
    ),
    "truncated": Heading("Truncated", "The share of replies that reached the token limit.", "lower"),
    "repeated": Heading("Repeat", "The share of steps that exactly repeat an earlier action.", "lower"),
    "regret": Heading(
        "Regret",
        "What the expert's move would have gained from the same state, minus what the step gained: the mean over an "
        "episode's steps, or by default over 12 of a painting's.",
        "lower",
    ),
    "unaided": Heading("Unaided", "Final, where an episode that called a forbidden solver counts as wrong.", "higher"),
    "by_solver": Heading(
        "By solver", "The rest of Final: right answers whose code called a forbidden solver.", "lower"
    ),
    "spread": Heading("Spread", "The standard deviation of one task's scores over its repeats.", "lower"),
    "ssim": Heading("SSIM", "How alike the local patterns of canvas and reference are.", "higher"),
    "l1": Heading("L1", "The mean difference in colour between canvas and reference.", "lower"),
    "edge_iou": Heading("Edge IoU", "The overlap of the canvas's edges with the reference's.", "higher"),
    "undos": Heading("Undos", "Strokes that were taken back in an episode."),
    "submit_step": Heading("Submit step %", "The share of the budget that was spent at submit. Without one it is 100."),
    "route_progress": Heading("Route progress", "The share of the route covered, with no cost for faults.", "higher"),
    "stray_cells": Heading("Stray cells", "Cells off the route that hold ink at the end.", "lower"),
    "wall_hits": Heading("Wall hits", "Strokes that were refused for touching a wall.", "lower"),
    "solver_calls": Heading("Solver calls", "Turns whose code seems to call a solver that the task forbids.", "lower"),
    "disputed_label": Heading("Disputed label", "The share of tasks whose label the env's own solver contradicts."),
    "undecided": Heading("Undecided", "The share of tasks for which the env's own solver finds no single answer."),
}
COUNT_HEADINGS = {
    "steps": Heading("Steps", "The mean number of steps in an episode."),
    "turns": Heading("Turns", "The mean number of replies in an episode. One may take many steps, or none."),
    "sketches": Heading("Sketches", "The mean number of pictures drawn for a question, with code or the pad's tools."),
    "zooms": Heading("Zooms", "The mean number of enlarged views that the agent asked for in an episode."),
    "pictures": Heading("Pictures", "The mean number of replies in an episode that held a picture."),
}
TERMS = (  # that only a reward or a study shows
    Heading("steps", "The steps that an episode took."),
    Heading("refusals", "How many of its steps were refused.", "lower"),
    Heading("mse", "The mean squared error of the pixels, from 0 to 1.", "lower"),
    Heading("ink", "The paint that was used. One opaque coat over the whole canvas is 1."),
    Heading("traced", "How well the ink follows its guide. At the end it is the score.", "higher"),
    Heading("closeness", "How far the route has been followed: 0 at the start, and 1 at the goal.", "higher"),
    Heading("covered", "The share of the pieces that are placed.", "higher"),
)
_ONLY_IF_ANY = (*INVALID_BY_CAUSE, "truncated", "disputed_label", "undecided")


def heading_of(name: str) -> Heading:
    """The `Heading` of the figure of this `name`, or a plain one for a term of a user's env."""
    if name.startswith("pass@"):
        k = name.removeprefix("pass@")
        meaning = f"The best of {k} of a task's repeats, on average: for right or wrong, the chance of any right."
        return Heading(name, meaning, "higher")
    return FIGURES.get(name) or Heading(
        name.replace("_", " ").capitalize(), "A term of this env, at the episode's end."
    )


def term_heading(name: str) -> Heading:
    """The `Heading` of a term, under the `name` that a reward knows it by."""
    return next((term for term in TERMS if term.label == name), heading_of(name)._replace(label=name))


def meaningless_under(review: Review) -> frozenset[str]:
    """The names of the figures that say nothing in an env with this `review`."""
    return frozenset(Review.figures) - frozenset(review.figures)


def worth_showing(names: Iterable[str], meaningless: Collection[str], nonzero: Collection[str]) -> list[str]:
    """Those `names` of figures that are not `meaningless`, and not rare events that no episode had."""
    hidden = {*meaningless, "pass@1", *(name for name in _ONLY_IF_ANY if name not in nonzero)}  # pass@1 is Final
    if "solver_calls" not in nonzero:
        hidden.update(SOLVER_FIGURES)
    return [name for name in names if name not in hidden]


def in_dollars(amount: float) -> str:
    """An `amount` as text: to the cent, or to two digits if that is finer."""
    decimals = max(2, 1 - math.floor(math.log10(amount))) if amount > 0 else 2
    return f"${amount:,.{decimals}f}"
