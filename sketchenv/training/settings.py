"""What decides a training run. The checkpoint stores it, and a run continues only under the same."""

import contextlib
import dataclasses
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sketchenv.core import SketchEnv
from sketchenv.core.levels import LevelledEnv
from sketchenv.runs.tasks import make_env
from sketchenv.training import checkpoint, migrations
from sketchenv.training.algorithms import learner_for
from sketchenv.training.algorithms.hyper import OF_CURRICULUM, OF_CURVE, OF_UNET, Hyper
from sketchenv.training.networks import own_features
from sketchenv.training.painter import WEIGHTS
from sketchenv.training.trust import FEATURES
from sketchenv.training.wrapping.fitting import defaults_through, seen_through, try_out
from sketchenv.training.wrapping.names import Named, described, read_wrappers
from sketchenv.training.wrapping.previews import require_previews
from sketchenv.util.secrets import without_credentials
from sketchenv.wrappers.curriculum import Ladder

IGNORES_REWARDS = {"analytic": "follows the renderer's gradients", "imitate": "follows the expert"}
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
    wrappers: Sequence[Any] = ()

    def __post_init__(self) -> None:
        if str(self.init) == "painter" and not Path("painter").exists():
            object.__setattr__(self, "init", WEIGHTS)


def first_seed(seed: int, steps: int = 0) -> int:
    """The seed of a run that starts, or continues after some steps. So no task is dealt twice."""
    return int(np.random.SeedSequence([seed, steps]).generate_state(1)[0])


def resolve(request: TrainingRequest, stored: dict[str, Any] | None = None) -> dict[str, Any]:
    """Check a request, and fill in its defaults. `stored` is the settings of a run that it may continue."""
    options, algo, wrappers = request.options, request.algo, read_wrappers(request.wrappers)
    if wrappers and algo in IGNORES_REWARDS:
        problem = f"{algo} {IGNORES_REWARDS[algo]} in the env itself, and would go around wrappers"
        raise ValueError(f"{problem}: use ppo, sac or vine")
    # A run that has begun needs its source no more, which may have trained on since.
    has_begun = stored is not None and request.init and stored.get("init_path") == str(request.init)
    source = checkpoint.load(Path(request.init)) if request.init and not has_begun else None
    source_settings, source_weights = None, None
    if source:
        migrations.require_trainable(str(request.init), source["settings"])
        source_settings, source_weights = source["settings"], checkpoint.weights_fingerprint(source["state"]["policy"])
    elif stored and has_begun:
        source_settings, source_weights = stored, stored["init"]
    with make_env(request.env_id, {"split": "train", **options}) as env:
        if algo == "vine" and wrappers:
            learner_for(algo, env).Hyper.suited_to(env)  # an env that it cannot train on may have no previews
            require_previews(env, wrappers)
        outside = seen_through(env, wrappers)
        model = _hyper(request, outside, wrappers, stored, source_settings)
        unset = {name for name in OF_CURVE if getattr(model, name) is None}
        hyper = model.model_dump(exclude=unset if request.curriculum else unset | OF_CURRICULUM)
        if request.curriculum:
            ladder_for(env, hyper)
        network = model.network_for(outside)  # so that what it raises comes before a folder is made
        if wrappers:
            try_out(env, wrappers)
    if source:
        with misfit_explained(request.init, source["settings"]):
            network.load_state_dict(source["state"]["policy"])
    if algo in IGNORES_REWARDS and {"reward", "reward_at", "shaping"} & set(options):
        raise ValueError(f"{algo} {IGNORES_REWARDS[algo]} and would ignore a reward: use ppo, sac or vine")
    options_in_training(options, hyper)  # for what it raises
    settings = {
        "env_id": request.env_id,
        "algo": algo,
        "options": _storable(options, env.term_names),
        "hyper": hyper,
        "seed": request.seed,
        "env_settings": env.settings,
        "curriculum": request.curriculum,
        "init": source_weights,
        "init_path": request.init and str(request.init),
        **({"wrappers": wrappers} if wrappers else {}),
    }
    return json.loads(json.dumps(settings, default=_name_of))


def options_in_training(options: dict[str, Any], hyper: dict[str, Any]) -> dict[str, Any]:
    """The `options` of the envs that a learner plays in. Raises ValueError if their `gamma` contradicts its own.

    Shaping takes the learner's discount, whether or not the command repeats it. `vine` has none, so the env's holds.
    """
    if "gamma" not in hyper:
        return options
    if options.get("shaping") is None:
        return {name: value for name, value in options.items() if name != "gamma"}
    if options.get("gamma", hyper["gamma"]) != hyper["gamma"]:
        raise ValueError(
            f"shaping needs the learner's discount, {hyper['gamma']}, but the env's gamma is {options['gamma']}: "
            f"leave it out, or add --hyper gamma={options['gamma']}"
        )
    return options | {"gamma": hyper["gamma"]}


def ladder_for(env: SketchEnv, hyper: dict[str, Any]) -> Ladder:
    """The curriculum that climbs to the level of `env`, with the threshold and the window in `hyper`."""
    if not isinstance(env, LevelledEnv):
        raise ValueError("a curriculum needs an env with levels")
    return Ladder(env.levels, env.level, hyper["curriculum_threshold"], hyper["curriculum_window"])


def _hyper(
    request: TrainingRequest,
    env: SketchEnv,
    wrappers: list[Named],
    stored: dict[str, Any] | None,
    source: dict[str, Any] | None,
) -> Hyper:
    model, given = learner_for(request.algo, env).Hyper, request.hyper
    migrations.refuse_retired_features(given.get("features"))
    defaults = {
        name: value for name, value in model.defaults(env).items() if request.curriculum or name not in OF_CURRICULUM
    }
    usual_resolution = defaults.get("resolution")
    defaults |= defaults_through(env, wrappers, given)
    if usual_resolution and (defaults | given)["resolution"] != usual_resolution:  # which an env's patch goes with
        defaults["patch"] = model.model_fields["patch"].default
    if stored:  # on whichever device it began, and under whichever release's defaults
        kept = {*model.on_gpu, "resolution", "patch"} & defaults.keys() & stored["hyper"].keys()
        defaults |= {name: stored["hyper"][name] for name in kept}
    if source:
        defaults |= _inherited(request, model.architecture, source)
        defaults["learning_rate"] /= INIT_SLOWDOWN
    if unknown := given.keys() - defaults.keys():
        raise ValueError(f"{request.algo} has no hyperparameter {min(unknown)}; its defaults are {defaults}")
    values = defaults | given
    hyper, features = model.read(values), values["features"]
    if ":" in given.get("features", ""):
        own_features.load_class(features)
        FEATURES.trust(features)
    FEATURES.require_trusted(features)
    sizes = {"unet": OF_UNET, "windows": OF_UNET, "mlp": {"width", "depth"}}.get(features, set())
    if unused := given.keys() & (OF_UNET - sizes):
        raise ValueError(f"{min(unused)} sizes the U-Net, and means nothing to features={features}: leave it out")
    return hyper


@contextlib.contextmanager
def misfit_explained(run: Any, settings: dict[str, Any]) -> Iterator[None]:
    """Put it around the loading of a `run`'s weights.

    It turns torch's error for ones that do not fit into a ValueError that says why.
    """
    try:
        yield
    except RuntimeError as error:
        features = settings["hyper"]["features"]
        own_class = f", or {features} has changed" if ":" in features else ""
        through = f" through {described(settings['wrappers'])}" if settings.get("wrappers") else ""
        raise ValueError(
            f"the weights of {run} do not fit: it was trained on {settings['env_id']} with {settings['env_settings']}"
            f"{through}, which has other pictures or actions{own_class}"
        ) from error


def _inherited(request: TrainingRequest, names: tuple[str, ...], source: dict[str, Any]) -> dict[str, Any]:
    """The hyperparameters of these `names`, which another run's weights depend on."""
    if not source["hyper"].keys() >= set(names):
        raise ValueError(
            f"{request.init} was trained by {source['algo']} on {source['env_id']}, "
            "whose network is not the one that this run trains"
        )
    inherited = {name: source["hyper"][name] for name in names}
    if changed := [name for name in inherited if request.hyper.get(name, inherited[name]) != inherited[name]]:
        raise ValueError(f"{changed[0]} comes from {request.init}, where it is {inherited[changed[0]]!r}: leave it out")
    return inherited


def _storable(options: dict[str, Any], terms: Sequence[str]) -> dict[str, Any]:
    """The options without credentials. Each function gets a name, which is marked if a term or another has it too."""

    def named(values: Iterable[Any]) -> list[str]:
        names: list[str] = []
        for place, value in enumerate(values, 1):
            is_taken = callable(value) and _name_of(value) in (*terms, *names)
            names.append(f"{_name_of(value)} (function {place})" if is_taken else _name_of(value))
        return names

    stored = without_credentials(options)
    weights = {
        name: dict(zip(named(value), value.values(), strict=True))
        for name, value in stored.items()
        if isinstance(value, dict)
    }
    return stored | weights | {name: named([value])[0] for name, value in stored.items() if callable(value)}


def unmarked(options: dict[str, Any]) -> dict[str, Any]:
    """Stored `options` without the marks on functions' names, which checkpoints before format 3 lack."""
    return json.loads(re.sub(r' \(function \d+\)"', '"', json.dumps(options)))


def _name_of(value: Any) -> str:
    """Not a callable object's text, which holds its address."""
    return getattr(value, "__qualname__", type(value).__qualname__ if callable(value) else str(value))
