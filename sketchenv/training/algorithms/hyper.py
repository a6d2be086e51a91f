"""The hyperparameters that algorithms share. Each algorithm's file has the model of its own."""

from abc import abstractmethod
from typing import Annotated, Any, ClassVar, Literal

from pydantic import ConfigDict, Field, field_validator
from typing_extensions import override

from sketchenv.core import SketchEnv
from sketchenv.training.networks.network import Network
from sketchenv.training.networks.player import Player
from sketchenv.training.painter.cascade import Cascade
from sketchenv.util.options import Options, Whole, check_count
from sketchenv.wrappers.curriculum import THRESHOLD, WINDOW

Count = Annotated[Whole, Field(ge=1)]
Size = Annotated[Whole, Field(ge=1, le=1024)]
Number = int | float  # so that it is stored as it was given
Amount = Annotated[Number, Field(ge=0)]
Share = Annotated[Number, Field(ge=0, le=1)]
OF_CURRICULUM = frozenset({"curriculum_threshold", "curriculum_window"})
OF_CURVE = frozenset({"curve_tasks", "curve_every"})
OF_UNET = frozenset({"patch", "width", "depth"})


class Hyper(Options):
    """What `--hyper` takes for any algorithm. A subclass that only changes a default need not repeat the meaning."""

    model_config = ConfigDict(strict=True, allow_inf_nan=False)
    architecture: ClassVar[tuple[str, ...]]  # the fields that weights depend on. Runs with the same can share weights
    on_gpu: ClassVar[dict[str, Any]] = {}  # the defaults of a run that begins on a GPU, where they differ

    num_envs: Count
    """The envs that play at once."""
    learning_rate: Amount
    """The optimiser's, before it falls."""
    curriculum_threshold: Share = THRESHOLD
    """With `--curriculum`: the mean score at which the level rises."""
    curriculum_window: Count = WINDOW
    """With `--curriculum`: the latest episodes, which that mean is over."""
    curve_tasks: Size | None = None
    """The tasks that each point of [the curve](training.md#the-curve) plays. By default 32, or fewer in a short run."""
    curve_every: Count | None = None
    """The steps between the curve's first points. By default, enough to keep its cost under a tenth of the run's."""

    @classmethod
    @abstractmethod
    def suited_to(cls, env: SketchEnv) -> dict[str, Any]:
        """The defaults that depend on the `env`. Raises ValueError if the algorithm cannot train on it."""

    @classmethod
    def defaults(cls, env: SketchEnv) -> dict[str, Any]:
        """Every hyperparameter's default, for this `env`."""
        return cls.read(cls.suited_to(env)).model_dump()

    @abstractmethod
    def network_for(self, env: SketchEnv) -> Player:
        """The network that these describe, with fresh weights."""


class NetworkHyper(Hyper):
    """Those of an algorithm that trains `Network`."""

    architecture = ("features", "resolution", "patch", "width", "depth")

    features: str = "unet"
    """What looks at the picture: `unet`, `cnn`, `mlp` or `module:Class`. See [the network](training.md#the-network)."""
    resolution: Count
    """The side of the picture that the network sees, in pixels. It is at most the env's own."""
    patch: Count = 2
    """The side of one cell of the U-Net's grid, in those pixels. With another `resolution`, `ppo` has 2."""
    width: Size = 16
    """The U-Net's features in each cell, or those of each of the MLP's layers."""
    depth: Size = 1
    """The layers in each stage of the U-Net, or in the MLP."""

    @field_validator("features")
    @classmethod
    def _is_known(cls, features: str) -> str:
        if features not in ("unet", "cnn", "mlp") and ":" not in features:
            raise ValueError(f"features is unet, cnn, mlp or module:Class, not {features!r}")
        return features

    @override
    def network_for(self, env: SketchEnv) -> Network:
        check_count("resolution", self.resolution, 1, min(env.shape))
        sizes = {name: getattr(self, name) for name in OF_UNET}
        return Network(env, self.resolution, self.features, sizes, getattr(self, "log_std_init", -3))


class RewardHyper(NetworkHyper):
    """Those of `ppo` and `sac`. Their network is smaller than imitation's, as rewards teach less in each step."""

    gamma: Share = 0.7
    """The discount. It is low because a move's worth shows soon."""
    ent_coef: Amount = 0.01
    """The weight of the entropy."""
    log_std_init: Number = Field(default=-1.0, ge=-20, le=2)
    """The logarithm of the first standard deviation of a continuous action."""
    reward_scale: Amount
    """A factor on every reward."""

    @classmethod
    @override
    def suited_to(cls, env: SketchEnv) -> dict[str, Any]:
        reward_scale = 20.0 if env.family == "painting" else 1.0  # a stroke's worth is a small number
        return {"resolution": min(32, *env.shape), "reward_scale": reward_scale}


class PainterHyper(Hyper):
    """Those of an algorithm that trains the painter's `Cascade`."""

    architecture = ("features", "width", "stages")

    num_envs: Count = 16
    features: Literal["windows"] = "windows"
    """What the painter sees: [a window along each stroke](painter.md#how-it-works)."""
    width: Count = 176
    """The features of each stage."""
    stages: Count = 4
    """The stages, each of which moves and rates every stroke."""
    proposals: Count
    """The strokes that learn from each canvas."""

    @classmethod
    @override
    def suited_to(cls, env: SketchEnv) -> dict[str, Any]:
        if env.family != "painting":
            raise ValueError("analytic trains on the painting envs only: use ppo, sac or imitate")
        return {}

    @override
    def network_for(self, env: SketchEnv) -> Cascade:
        return Cascade(self.width, self.stages)
