"""The registry: every id, and the suites that group them."""

from typing import Any

import gymnasium as gym
from pydantic.alias_generators import to_snake

from sketchenv.core.ids import SUCCESSORS

SUITES: dict[str, list[str]] = {}


def _register(suite: str, name: str, entry_point: str, version: int = 0, **options: Any) -> None:
    """Beside a class such as `MaxFlowEnv`, its module has a vector entry point such as `max_flow_batch`."""
    module, _, env_class = entry_point.partition(":")
    env_id = f"{name}-v{version}"
    SUCCESSORS.update({f"{name}-v{older}": env_id for older in range(version)})
    SUITES.setdefault(suite, []).append(env_id)
    gym.register(
        env_id,
        entry_point=f"{__name__}.{entry_point}",
        vector_entry_point=f"{__name__}.{module}:{to_snake(env_class.removesuffix('Env'))}_batch",
        kwargs=options,
        # SketchEnv makes both checks itself. A TimeLimit is left out as well: it would not rewind on restore.
        order_enforce=False,
        disable_env_checker=True,
    )


for _category in ("Programmatic", "Spatial", "Abstract", "Natural"):
    _register("easel", f"Easel-{_category}", "easel.painting:PaintingEnv", category=_category.lower())

_register("easel-semantic", "Easel-CircleOutline", "easel.outline:CircleOutlineEnv")
_register("easel-semantic", "Easel-AppleOutline", "easel.outline:AppleOutlineEnv")
_register("easel-semantic", "Easel-Handwriting", "easel.handwriting:HandwritingEnv", version=1)
_register("easel-semantic", "Easel-SimpleMaze", "easel.maze:MazeEnv", version=1, series="simple")
_register("easel-semantic", "Easel-Maze", "easel.maze:MazeEnv", version=1, series="full")
_register("visuothink", "VisuoThink-Navigation", "grid.navigation:NavigationEnv")
_register("visuothink", "VisuoThink-Tiling", "grid.tiling:TilingEnv")
_register("sketchpad", "Sketchpad-Geometry", "sketchpad.geometry:GeometryEnv", version=1)
_register("sketchpad", "Sketchpad-Parity", "sketchpad.functions:ParityEnv", version=1)
_register("sketchpad", "Sketchpad-Convexity", "sketchpad.functions:ConvexityEnv", version=1)
_register("sketchpad", "Sketchpad-Connectivity", "sketchpad.graphs:ConnectivityEnv")
_register("sketchpad", "Sketchpad-MaxFlow", "sketchpad.graphs:MaxFlowEnv", version=1)
_register("sketchpad", "Sketchpad-Isomorphism", "sketchpad.graphs:IsomorphismEnv", version=1)
_register("sketchpad", "Sketchpad-Chess", "sketchpad.chess_winner:ChessEnv", version=1)
_register("sketchpad", "Sketchpad-Vision", "sketchpad.vision:VisionEnv", version=1)
_register("pencil", "Pencil-Trace", "pencil.trace:TraceEnv")
_register("pencil", "Pencil-Annotate", "pencil.annotate:AnnotateEnv")
