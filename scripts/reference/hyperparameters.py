"""docs/hyperparameters.md: every key of `--hyper`, with the defaults that the code gives it."""

import json

import gymnasium as gym
from layout import table

from sketchenv.finetuning.recipes import GRPO_PRESETS, SUPERVISED_PRESETS
from sketchenv.training.algorithms import LEARNERS
from sketchenv.training.algorithms.hyper import Hyper
from sketchenv.training.algorithms.ink_vine import InkVineHyper

KINDS_OF_ENV = {
    "painting": "Easel-Natural-v0",
    "ink": "Easel-SimpleMaze-v1",
    "navigation": "VisuoThink-Navigation-v0",
    "tiling": "VisuoThink-Tiling-v0",
}
FAMILIES = {
    "For any env": {algo: LEARNERS[algo].Hyper for algo in ("ppo", "sac", "imitate")},
    "For the painter": {algo: LEARNERS[algo].Hyper for algo in ("vine", "analytic")},
    "For `vine` on the ink envs": {"vine": InkVineHyper},
}
INTRODUCTION = """# Hyperparameters

`sketchenv train` and `sketchenv finetune` take these as `--hyper KEY=VALUE`. An empty cell means that the algorithm has
no such key. The *ink* envs are the outlines, handwriting and the mazes."""


def page():
    yield INTRODUCTION
    yield "## Policies"
    for title, models in FAMILIES.items():
        yield f"### {title}"
        yield _hyper_table({f"`{algo}`": model for algo, model in models.items()})
    yield "## Vision-language models"
    yield "Each column is a `--preset`. [Fine-tuning](finetuning.md) explains them."
    yield "### From demonstrations"
    yield "A pair has a value for each of the two stages. One number holds for both."
    yield _presets_table(SUPERVISED_PRESETS)
    yield "### By GRPO"
    yield _presets_table(GRPO_PRESETS)


def _hyper_table(models):
    columns = [_defaults_by_kind(model) for model in models.values()]
    rows = []
    for name in dict.fromkeys(name for model in models.values() for name in model.model_fields):
        owners = {algo: model for algo, model in models.items() if name in model.model_fields}
        ranges = _summary({algo: _range(model.model_fields[name]) for algo, model in owners.items()})
        defaults = [{kind: _typed(each[name]) for kind, each in column.items() if name in each} for column in columns]
        rows.append([f"`{name}`", *map(_summary, defaults), ranges, _meaning(name, next(iter(owners.values())))])
    return table(["Key", *models, "Range", "Meaning"], rows)


def _meaning(name, model):
    """The nearest docstring, as a model that only changes a default has none. A key cannot lack one."""
    fields = (base.model_fields.get(name) for base in model.mro() if issubclass(base, Hyper))
    return next(field.description for field in fields if field and field.description)


def _range(field):
    limits = {end: getattr(mark, end) for mark in field.metadata for end in ("ge", "le") if hasattr(mark, end)}
    return ("{ge} to {le}" if "le" in limits else "{ge} or more").format(**limits) if limits else ""


def _defaults_by_kind(model):
    defaults = {}
    for kind, env_id in KINDS_OF_ENV.items():
        try:
            defaults[kind] = model.defaults(gym.make(env_id).unwrapped)
        except ValueError:  # it cannot train there
            continue
    return defaults


def _summary(values_by_kind):
    kinds_by_value = {}
    for kind, value in values_by_kind.items():
        kinds_by_value.setdefault(value, []).append(kind)
    if len(kinds_by_value) <= 1:
        return "".join(kinds_by_value)
    *special, (last_value, _) = kinds_by_value.items()
    return ", ".join([*(f"{value} for {' and '.join(kinds)}" for value, kinds in special), f"else {last_value}"])


def _presets_table(presets):
    rows = [
        [f"`{name}`", *(_typed(getattr(recipe, name)) for recipe in presets.values()), field.description]
        for name, field in type(presets["cpu"]).model_fields.items()
    ]
    return table(["Key", *(f"`{preset}`" for preset in presets), "Meaning"], rows)


def _typed(value):
    """As it is given on the command line."""
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"
