"""What decides a training run. The checkpoint stores it, and a run continues only under the same."""

import contextlib
import dataclasses
import json
import math
import numbers
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sketchenv.core import SketchEnv
from sketchenv.core.levels import LevelledEnv
from sketchenv.runs.tasks import make_env
from sketchenv.training import checkpoint
from sketchenv.training.algorithms.analytic import Analytic, CascadeLearner
from sketchenv.training.algorithms.imitation import Imitation
from sketchenv.training.algorithms.learner import Learner
from sketchenv.training.algorithms.ppo import PPOLearner
from sketchenv.training.algorithms.sac import SACLearner
from sketchenv.training.algorithms.vine import Vine
from sketchenv.training.flat import FLAT_FEATURES, FlatPPO, FlatSAC
from sketchenv.training.networks import own_features
from sketchenv.training.networks.network import ARCHITECTURE, UNET_SIZES, Network, NetworkLearner
from sketchenv.training.proposal_grid import GridAnalytic
from sketchenv.util.options import check_choice, check_count
from sketchenv.util.secrets import without_credentials
from sketchenv.wrappers.curriculum import THRESHOLD, WINDOW, Ladder

LEARNERS: dict[str, type[Learner]] = {
    "ppo": PPOLearner,
    "sac": SACLearner,
    "imitate": Imitation,
    "vine": Vine,
    "analytic": Analytic,
}
# The features that are a network of their own, with the learner that each algorithm then has.
OTHER_NETWORKS: dict[str, dict[str, type[Learner]]] = {
    **{features: {"ppo": FlatPPO, "sac": FlatSAC} for features in FLAT_FEATURES},
    "windows": {"analytic": Analytic, "vine": Vine},
    "grid": {"analytic": GridAnalytic},
}
SHARED_NETWORKS = (NetworkLearner, CascadeLearner)  # learners of one kind can start from each other's weights
IGNORES_REWARDS = {"analytic": "follows the renderer's gradients", "imitate": "follows the expert"}
SHARES = ("gamma", "gae_lambda", "tau", "solo_share", "expert_run", "curriculum_threshold")
# Other numbers must not be negative.
RANGES = {"log_std_init": (-20, 2), "spread": (0.001, 10), **dict.fromkeys(SHARES, (0, 1))}
MAY_BE_ZERO = ("learning_starts",)
INIT_SLOWDOWN = 10  # on the default learning rate: a fresh policy's would undo a trained one


@dataclasses.dataclass(frozen=True)
class TrainingRequest:
    """A run as a user asks for it. `train` describes the fields."""

    env_id: str
    algo: str
    options: dict[str, Any]
    hyper: dict[str, Any]
    seed: int = 0
    curriculum: bool = False
    init: Path | str | None = None


Request = TrainingRequest  # as provenance.py imports it


def learner_class(algo: str, features: Any) -> type[Learner]:
    """The learner of an `algo` with these `features`. Raises ValueError if the two do not go together."""
    check_choice("algo", algo, tuple(LEARNERS))
    if not (isinstance(features, str) and features in OTHER_NETWORKS):
        return LEARNERS[algo]
    if algo not in OTHER_NETWORKS[features]:
        raise ValueError(f"features={features} goes with {' or '.join(OTHER_NETWORKS[features])}")
    return OTHER_NETWORKS[features][algo]


def resolve(request: TrainingRequest, stored: dict[str, Any] | None = None) -> dict[str, Any]:
    """Check a request, and fill in its defaults. `stored` is the settings of a run that it may continue."""
    options, algo = request.options, request.algo
    # A run that has begun needs its source no more, which may have trained on since.
    has_begun = stored is not None and request.init and stored.get("init_path") == str(request.init)
    source = checkpoint.load(Path(request.init)) if request.init and not has_begun else None
    source_settings, source_weights = None, None
    if source:
        source_settings, source_weights = source["settings"], checkpoint.weights_fingerprint(source["state"]["policy"])
    elif stored and has_begun:
        source_settings, source_weights = stored, stored["init"]
    with make_env(request.env_id, {"split": "train", **options}) as env:
        hyper = _hyper(request, env, stored, source_settings)
        if request.curriculum:
            ladder_for(env, hyper)
        _check_network(request, env, hyper, source)
    if algo in IGNORES_REWARDS and {"reward", "reward_at", "shaping"} & set(options):
        raise ValueError(f"{algo} {IGNORES_REWARDS[algo]} and would ignore a reward: use ppo, sac or vine")
    shapes_with_discount = options.get("shaping") is not None and "gamma" in hyper
    if shapes_with_discount and options.get("gamma", hyper["gamma"]) != hyper["gamma"]:
        raise ValueError(
            f"shaping needs the learner's discount, {hyper['gamma']}, but the env's gamma is {options['gamma']}: "
            f"leave it out, or add --hyper gamma={options['gamma']}"
        )
    settings = {
        "env_id": request.env_id,
        "algo": algo,
        "options": _storable(options),
        "hyper": hyper,
        "seed": request.seed,
        "env_settings": env.settings,
        "curriculum": request.curriculum,
        "init": source_weights,
        "init_path": request.init and str(request.init),
    }
    return json.loads(json.dumps(settings, default=_name_of))


def ladder_for(env: SketchEnv, hyper: dict[str, Any]) -> Ladder:
    """The curriculum that climbs to the level of `env`, with the threshold and the window in `hyper`."""
    if not isinstance(env, LevelledEnv):
        raise ValueError("a curriculum needs an env with levels")
    return Ladder(env.levels, env.level, hyper["curriculum_threshold"], hyper["curriculum_window"])


def _hyper(
    request: TrainingRequest, env: SketchEnv, stored: dict[str, Any] | None, source: dict[str, Any] | None
) -> dict[str, Any]:
    earlier_hyper = (stored or source or {}).get("hyper", {})
    features = request.hyper.get("features", earlier_hyper.get("features"))
    learner = learner_class(request.algo, features if _can_take(request, features) else None)
    defaults = learner.defaults(env)
    if stored:  # wherever it began
        defaults |= {name: stored["hyper"][name] for name in learner.gpu_defaults.keys() & stored["hyper"].keys()}
    if request.curriculum:
        defaults |= {"curriculum_threshold": THRESHOLD, "curriculum_window": WINDOW}
    if source:
        defaults |= _inherited(request, learner, source)
        defaults["learning_rate"] /= INIT_SLOWDOWN
    for name, value in request.hyper.items():
        if name not in defaults:
            raise ValueError(f"{request.algo} has no hyperparameter {name}; its defaults are {defaults}")
        _check_value(name, value, defaults[name])
    if ":" in request.hyper.get("features", ""):
        own_features.load_class(request.hyper["features"])
        own_features.trust(request.hyper["features"])
    hyper = defaults | request.hyper
    own_features.require_trusted(hyper.get("features", ""))
    if ":" in hyper.get("features", "") and (unused := request.hyper.keys() & UNET_SIZES):
        raise ValueError(f"{min(unused)} sizes the U-Net, and means nothing to features of your own: leave it out")
    return hyper


def _check_network(
    request: TrainingRequest, env: SketchEnv, hyper: dict[str, Any], source: dict[str, Any] | None
) -> None:
    """Raise now what building the network would raise later."""
    check_count("resolution", hyper.get("resolution", 1), 1, min(env.shape))
    if hyper.get("features") == "centred" and "reference" in env.image_keys:
        raise ValueError("features=centred looks for the walker on a map, and cannot see a reference: use cnn or unet")
    if request.algo == "ppo":
        check_count("batch_size", hyper["batch_size"], 2)
    if not issubclass(learner_class(request.algo, hyper.get("features")), NetworkLearner):
        return
    network = Network(env, hyper)
    if source:
        with misfit_explained(request.init, source["settings"]):
            network.load_state_dict(source["state"]["policy"])


@contextlib.contextmanager
def misfit_explained(run: Any, settings: dict[str, Any]) -> Iterator[None]:
    """Put it around the loading of a `run`'s weights.

    It turns torch's error for ones that do not fit into a ValueError that says why.
    """
    try:
        yield
    except RuntimeError as error:
        features = settings["hyper"].get("features", "")
        own_class = f", or {features} has changed" if ":" in features else ""
        raise ValueError(
            f"the weights of {run} do not fit: it was trained on {settings['env_id']} with {settings['env_settings']}, "
            f"which has other pictures or actions{own_class}"
        ) from error


def _can_take(request: TrainingRequest, features: Any) -> bool:
    """Features that another run has, and this algorithm cannot, are refused later, with that run's name."""
    return "features" in request.hyper or request.algo in OTHER_NETWORKS.get(features, ())


def _inherited(request: TrainingRequest, learner: type[Learner], source: dict[str, Any]) -> dict[str, Any]:
    """The hyperparameters that another run's weights depend on."""
    other = learner_class(source["algo"], source["hyper"].get("features"))
    shares_network = any(issubclass(other, kind) and issubclass(learner, kind) for kind in SHARED_NETWORKS)
    if other is not learner and not shares_network:
        kind = f"{source['algo']} with features={source['hyper'].get('features', 'of its own')}"
        raise ValueError(f"{request.init} was trained by {kind}, whose network is not the one that this run trains")
    inherited = {name: value for name, value in source["hyper"].items() if name in (*ARCHITECTURE, "layers", "stages")}
    if changed := [name for name in inherited if request.hyper.get(name, inherited[name]) != inherited[name]]:
        raise ValueError(f"{changed[0]} comes from {request.init}, where it is {inherited[changed[0]]!r}: leave it out")
    return inherited


def _check_value(name: str, value: Any, default: Any) -> None:
    if name == "features":
        if default in ("windows", "grid"):
            check_choice("features", value, ("windows", "grid"))
        elif not (isinstance(value, str) and (":" in value or value in ("unet", *FLAT_FEATURES))):
            raise ValueError(f"features is unet, cnn, centred or module:Class, not {value!r}")
    elif isinstance(default, int) and name != "buffer_megabytes":
        least = 0 if name in MAY_BE_ZERO else 1
        if not isinstance(value, numbers.Integral) or isinstance(value, bool) or value < least:
            raise ValueError(f"{name} must be a positive whole number, such as {default}, not {value!r}")
    elif isinstance(default, int | float):
        low, high = RANGES.get(name, (0, math.inf))
        if not (isinstance(value, numbers.Real) and math.isfinite(value) and low <= float(value) <= high):
            raise ValueError(f"{name} must be a number from {low} to {high}, such as {default}, not {value!r}")


def _storable(options: dict[str, Any]) -> dict[str, Any]:
    """The options without credentials, and with a name for each function that a reward weighs."""
    return {
        option: {_name_of(key): item for key, item in value.items()} if isinstance(value, dict) else value
        for option, value in without_credentials(options).items()
    }


def _name_of(value: Any) -> str:
    """Not a callable object's text, which holds its address."""
    return getattr(value, "__qualname__", type(value).__qualname__ if callable(value) else str(value))
