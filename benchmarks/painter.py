"""The agent `painter` beside its baselines and the expert: python benchmarks/painter.py

It takes about 20 core-minutes, and draws docs/images/painter.png.
"""

import time
from pathlib import Path

import numpy as np
import skimage.data
import torch
from PIL import Image

from sketchenv.agents.factory import make_agent
from sketchenv.runs.tasks import make_env
from sketchenv.session import Session
from sketchenv.training import checkpoint
from sketchenv.training.painter import WEIGHTS
from sketchenv.training.painter.colours import coloured
from sketchenv.training.painter.windows import Scene, seed_shapes
from sketchenv.training.policy import Policy

NATURAL = "Easel-Natural-v0"
# The colour photographs that come with scikit-image.
NAMES = ("astronaut", "chelsea", "coffee", "hubble_deep_field", "immunohistochemistry", "retina", "rocket")
ELSEWHERE = {"references": [*(getattr(skimage.data, name)() for name in NAMES), skimage.data.stereo_motorcycle()[0]]}
CASES = {
    **{name: (f"Easel-{name}-v0", {}) for name in ("Natural", "Programmatic", "Spatial", "Abstract")},
    "Other photographs": (NATURAL, ELSEWHERE),
    "The same, 16 strokes": (NATURAL, {**ELSEWHERE, "budget": 16}),
    "The same, 512 strokes": (NATURAL, {**ELSEWHERE, "budget": 512}),
    "The same, 48 px": (NATURAL, {**ELSEWHERE, "size": 48}),
    "The same, 256 by 384 px": (NATURAL, {**ELSEWHERE, "size": (256, 384)}),
}
PLAYERS = ("shortcut", "untrained", "help alone", "painter", "expert")
UNTRAINED = Policy(checkpoint.load(WEIGHTS), is_trained=False)


def without_network(env):
    """The painter's help alone: one of its random strokes, in the solved colour."""
    while env.running:
        scene = Scene({key: value[None] for key, value in env.observe().items()}, "cpu")
        draws = torch.rand(1, 1, 4, generator=torch.Generator().manual_seed(env.steps))
        yield coloured(scene, seed_shapes(scene, draws))[0, 0].numpy()


def moves(name, session):
    own = {"untrained": UNTRAINED.moves, "help alone": without_network}
    return own[name](session.env) if name in own else make_agent(name, {}, None).moves(session, 0)


def play(name, env):
    """The mean score, the milliseconds for a stroke, and each last observation."""
    scores, observations, start = [], [], time.process_time()
    for task in range(env.num_tasks):
        env.reset(options={"task": task})
        session = Session(env)
        scores.append(session.play_out(moves(name, session)).metrics["score"])
        observations.append(env.observe())
    return np.mean(scores), 1000 * (time.process_time() - start) / (env.num_tasks * env.budget), observations


torch.set_num_threads(1)
for case, (env_id, options) in CASES.items():
    results = {name: play(name, make_env(env_id, options)) for name in PLAYERS}
    print(f"{case:26}", *(f"{name} {score:.3f} ({ms:.0f} ms) " for name, (score, ms, _) in results.items()), flush=True)
    if case == "Natural":
        rows = [("painter", "reference"), ("help alone", "canvas"), ("painter", "canvas"), ("expert", "canvas")]
        sheet = np.vstack([np.hstack([each[key] for each in results[name][2][1::5]]) for name, key in rows])
        Image.fromarray(sheet).save(Path(__file__).parents[1] / "docs" / "images" / "painter.png")
