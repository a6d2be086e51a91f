"""docs/hyperparameters.md: every key of `--hyper`, with the defaults that the code gives it."""

import json

import gymnasium as gym
from layout import table

from sketchenv.finetuning.recipes import GRPO_PRESETS, SUPERVISED_PRESETS
from sketchenv.training.algorithms import LEARNERS
from sketchenv.training.algorithms.hyper import Hyper

KINDS_OF_ENV = {
    "painting": "Easel-Natural-v0",
    "ink": "Easel-SimpleMaze-v1",
    "navigation": "VisuoThink-Navigation-v0",
    "tiling": "VisuoThink-Tiling-v0",
}
FAMILIES = {"For any env": ("ppo", "sac", "imitate"), "For the painter": ("vine", "analytic")}
INTRODUCTION = """# Hyperparameters

`sketchenv train` and `sketchenv finetune` take these as `--hyper KEY=VALUE`. An empty cell means that the algorithm has
no such key. The *ink* envs are the outlines, handwriting and the mazes."""


def page():
    yield INTRODUCTION
    yield "## Policies"
    for title, algos in FAMILIES.items():
        yield f"### {title}"
        yield _hyper_table({f"`{algo}`": LEARNERS[algo].Hyper for algo in algos})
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
        fields = [
            base.model_fields.get(name) for model in models.values() for base in model.mro() if issubclass(base, Hyper)
        ]
        field = next(field for field in fields if field and field.description)  # so a key cannot lack its meaning
        rows.append([f"`{name}`", *(_default(name, column) for column in columns), _range(field), field.description])
    return table(["Key", *models, "Range", "Meaning"], rows)


def _range(field):
    limits = {end: getattr(mark, end) for mark in field.metadata for end in ("ge", "le") if hasattr(mark, end)}
    return ("{ge} to {le}" if "le" in limits else "From {ge}").format(**limits) if limits else ""


def _defaults_by_kind(model):
    defaults = {}
    for kind, env_id in KINDS_OF_ENV.items():
        try:
            defaults[kind] = model.defaults(gym.make(env_id).unwrapped)
        except ValueError:  # it cannot train there
            continue
    return defaults


def _default(name, defaults_by_kind):
    kinds_by_value = {}
    for kind, defaults in defaults_by_kind.items():
        if name in defaults:
            kinds_by_value.setdefault(_typed(defaults[name]), []).append(kind)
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
