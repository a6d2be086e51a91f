"""docs/hyperparameters.md: every key of `--hyper`, with the defaults that the code gives it."""

import json

import gymnasium as gym
from layout import table

from sketchenv.finetuning.recipes import GRPO_PRESETS, SUPERVISED_PRESETS
from sketchenv.training.settings import LEARNERS, OTHER_NETWORKS
from sketchenv.wrappers.curriculum import THRESHOLD, WINDOW

KINDS_OF_ENV = {
    "painting": "Easel-Natural-v0",
    "ink": "Easel-SimpleMaze-v1",
    "navigation": "VisuoThink-Navigation-v0",
    "tiling": "VisuoThink-Tiling-v0",
}
MEANINGS = {
    "features": "The network. [Training](training.md#the-network) and [the painter](painter.md#training-it) list them.",
    "resolution": "The side of the picture that the network sees, in pixels. It is at most the env's own.",
    "patch": "The side of one cell of the U-Net's grid, in those pixels.",
    "width": "The features of each cell, or of each of the painter's stages.",
    "depth": "The layers in each stage of the U-Net.",
    "layers": "The sizes of the dense layers after the features.",
    "stages": "The painter's stages.",
    "num_envs": "The envs that play at once.",
    "learning_rate": "The optimiser's, before it falls.",
    "batch_size": "The states in an update.",
    "n_steps": "The steps of each env between two rounds of updates.",
    "n_epochs": "The passes over those steps.",
    "gamma": "The discount. It is low because a move's worth shows soon.",
    "gae_lambda": "That of generalised advantage estimation.",
    "clip_range": "How far the probability ratio may move from 1.",
    "ent_coef": "The weight of the entropy. Where the default is `auto_0.01`, it is learned, from 0.01.",
    "vf_coef": "The weight of the value loss.",
    "log_std_init": "The logarithm of the first standard deviation of a continuous action.",
    "reward_scale": "A factor on every reward.",
    "tau": "The share by which the target critic follows the critic in an update.",
    "learning_starts": "The steps before the first update.",
    "buffer_megabytes": "The most memory that the replay buffer takes.",
    "solo_share": "The share of episodes that the policy begins alone. See [imitation](training.md#imitation).",
    "patience": "The moves in a row that may change nothing before the expert joins in.",
    "expert_run": "The share of the budget that the expert may play after each of the policy's moves.",
    "effort": "Scales the painting expert's search.",
    "proposals": "The strokes that learn from each canvas.",
    "directions": "The pairs of opposite changes that are previewed for each of those.",
    "spread": "The size of those changes, in the network's own outputs.",
    "ssim_weight": "The weight of SSIM in the loss, beside the colour error.",
}
FOLLOW_THE_ENV = {"patience": "A tenth of the budget"}  # defaults that no one number states
INTRODUCTION = """# Hyperparameters

`sketchenv train` and `sketchenv finetune` take these as `--hyper KEY=VALUE`. An empty cell means that the algorithm has
no such key. The *ink* envs are the outlines, handwriting and the mazes."""


def page():
    yield INTRODUCTION
    yield "## Policies"
    yield _learners_table({f"`{algo}`": learner for algo, learner in LEARNERS.items()})
    yield (
        f"With `--curriculum`, the level rises when the last `curriculum_window` ({WINDOW}) episodes have a mean score "
        f"of `curriculum_threshold` ({THRESHOLD})."
    )
    yield "### With the smaller networks"
    smaller = {f"`{algo}` with `cnn` or `centred`": learner for algo, learner in OTHER_NETWORKS["cnn"].items()}
    yield _learners_table(smaller | {"`analytic` with `grid`": OTHER_NETWORKS["grid"]["analytic"]}, omit="features")
    yield "## Vision-language models"
    yield "Each column is a `--preset`. [Fine-tuning](finetuning.md) explains them."
    yield "### From demonstrations"
    yield "A pair has a value for each of the two stages. One number holds for both."
    yield _presets_table(SUPERVISED_PRESETS)
    yield "### By GRPO"
    yield _presets_table(GRPO_PRESETS)


def _learners_table(learners, omit=None):
    columns = [_defaults_by_kind(learner) for learner in learners.values()]
    names = {name for column in columns for defaults in column.values() for name in defaults} - {omit}
    ordered = sorted(names, key=list(MEANINGS).index)  # so a key cannot lack its meaning
    rows = [[f"`{name}`", *(_default(name, column) for column in columns), MEANINGS[name]] for name in ordered]
    return table(["Key", *learners, "Meaning"], rows)


def _defaults_by_kind(learner):
    defaults = {}
    for kind, env_id in KINDS_OF_ENV.items():
        try:
            defaults[kind] = learner.defaults(gym.make(env_id).unwrapped)
        except ValueError:  # it cannot train there
            continue
    return defaults


def _default(name, defaults_by_kind):
    kinds_by_value = {}
    for kind, defaults in defaults_by_kind.items():
        if name in defaults:
            kinds_by_value.setdefault(FOLLOW_THE_ENV.get(name) or _typed(defaults[name]), []).append(kind)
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
