"""Makes a run's policy the agent `painter`. The one that ships comes from:

sketchenv train Easel-Natural-v0 --algo analytic --steps 131072 --out runs/painter
python scripts/ship_painter.py runs/painter
"""

import sys
from pathlib import Path

import torch

from sketchenv.training import checkpoint
from sketchenv.training.painter import WEIGHTS

stored = checkpoint.load(Path(sys.argv[1]))
stored["state"] = {"policy": {name: tensor.half() for name, tensor in stored["state"]["policy"].items()}}
torch.save(stored, WEIGHTS)
print(f"Wrote {WEIGHTS.name}, {WEIGHTS.stat().st_size:,} bytes, from {stored['seconds'] / 60:.1f} minutes of training.")
