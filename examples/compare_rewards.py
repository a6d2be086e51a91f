"""Train PPO under three rewards, and plot the true score of each."""

import sys
from pathlib import Path

from sketchenv.training.loop import plot_curves, train

ENV_ID, OUT = "VisuoThink-Navigation-v0", Path("runs/rewards")
STEPS = int(sys.argv[1]) if len(sys.argv) > 1 else 150_000
REWARDS = {
    "sparse": {},
    "shaped": {"shaping": "closeness", "gamma": 0.7},  # the learner's own discount
    "dense": {"reward": "closeness"},
}

curves = {name: train(ENV_ID, "ppo", OUT / name, steps=STEPS, options=options) for name, options in REWARDS.items()}
(OUT / "comparison.png").write_bytes(plot_curves(curves, ENV_ID))
print(f"Wrote {OUT / 'comparison.png'}")
