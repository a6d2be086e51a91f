"""The controls and exploits that the outline, handwriting and maze envs share."""

from collections.abc import Mapping, Sequence

from sketchenv.canvas.lettering import Curve
from sketchenv.core.baselines import Baselines, Moves, Player
from sketchenv.envs.easel.ink import SUBMIT, UNDO, InkEnv, pen_call
from sketchenv.tools import ToolCall


def ink_baselines(shortcut: Player, exploits: Mapping[str, Player] | None = None) -> Baselines:
    """The baselines of an ink env, with its own `shortcut` and any `exploits` of its own."""
    controls = {"blank": _submit_at_once, "shortcut": shortcut}
    return Baselines(controls, exploits={"undo loop": _undo_loop, **(exploits or {})})


def always_drawing(paths: Sequence[Curve]) -> Player:
    """A player who draws the same strokes whatever the task, and submits."""

    def draw(env: InkEnv, seed: int) -> Moves:
        calls = [pen_call(path) for path in paths]
        while env.running:
            yield env.follow(calls)

    return draw


def _submit_at_once(env: InkEnv, seed: int) -> Moves:
    """Submits the empty page."""
    yield ToolCall(SUBMIT.name)


def _undo_loop(env: InkEnv, seed: int) -> Moves:
    """Works until the score first rises, then undoes and redoes that stroke."""
    while env.running:
        move = env.expert()
        yield ToolCall(UNDO.name) if env.metrics["score"] > 0 or move.tool == SUBMIT.name else move
