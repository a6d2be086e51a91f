"""The `shortcut` agent of the question envs: for each level, the strongest way that was found to guess.

`benchmarks/shortcuts.py` tries hand-written rules of thumb and small learners, and stores the best in `data/`.
"""

import functools
import itertools
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from sketchenv.core.baselines import Moves
from sketchenv.core.tasks import Problem
from sketchenv.envs.sketchpad.dialogue import answer_call

Rule = Callable[[Problem], Any]  # from what an agent is given to an answer
Stored = Mapping[str, np.ndarray]
DATA = Path(__file__).with_name("data")
NGRAM_BINS, THUMBNAIL_SIDE, LISTED = 2048, 16, 12


def take_shortcut(env: Any, seed: int) -> Moves:
    """Guesses by the strongest rule of thumb or small learned model that was found for the level."""
    return itertools.repeat(answer_call(_guess(env)))


def _guess(env: Any) -> Any:
    if not env.is_generated:
        first_rule, *_ = env.rules.values()
        return first_rule(env.given())
    stored = load(file_of(env, env.episode_level))
    if "rule" in stored:
        return env.rules[str(stored["rule"])](env.given())
    features = np.concatenate([FEATURES[name](env) for name in stored["features"]])
    return predict(stored, features)


def file_of(env: Any, level: int) -> Path:
    """The file that stores the shortcut of an env's `level`."""
    return DATA / f"{type(env).__name__.removesuffix('Env').lower()}-{level}.npz"


@functools.cache
def load(file: Path) -> Stored:
    """A stored shortcut: the name of a `rule`, or a model for `predict` and the names of its `features`."""
    with np.load(file) as arrays:
        return dict(arrays)


def predict(model: Stored, features: np.ndarray) -> Any:
    """A stored model's answer for these `features`.

    It has `weights` and a `bias`, or trees. It picks one of its `labels`, or without any gives a number.
    """
    if "weights" in model:
        scores = features @ model["weights"] + model["bias"]
    else:
        nodes = model["roots"]  # (round, output). A leaf is its own child, and its `value` is its prediction
        while (model["children"][nodes, 0] != nodes).any():
            goes_right = features[model["feature"][nodes]] > model["value"][nodes]
            nodes = model["children"][nodes, goes_right.astype(int)]
        scores = model["value"][nodes].sum(0)
    if "labels" in model:
        return model["labels"][scores.argmax()].item()
    return round(float(scores[0]), int(model["decimals"]) or None)


def ngrams(env: Any) -> np.ndarray:
    """The square roots of the counts of the question's runs of one to four characters, hashed into bins."""
    characters = np.frombuffer(env.question(has_code=False).encode(), np.uint8).astype(np.int64)
    counts, hashes = np.zeros(NGRAM_BINS), np.zeros(len(characters) + 1, np.int64)
    for length in range(4):
        hashes = (hashes[:-1] * 257 + characters[length:]) % 1_000_003
        counts += np.bincount(hashes % NGRAM_BINS, minlength=NGRAM_BINS)
    return np.sqrt(counts)


def counts(env: Any) -> np.ndarray:
    """How often each character occurs, the question's first, last, least and greatest numbers, and a graph's sums."""
    text, variables = env.question(has_code=False), env.given().get("variables", {})
    characters = np.bincount(np.frombuffer(text.encode(), np.uint8), minlength=256)[32:127]
    numbers = [number for number in map(float, re.findall(r"-?\d+(?:\.\d+)?", text)) if number]
    lists = [numbers, numbers[::-1], sorted(numbers), sorted(numbers, reverse=True), [len(numbers), sum(numbers)]]
    matrices = [np.array(value) for name, value in variables.items() if "matrix" in name]
    nodes = [value for name, value in variables.items() if "node" in name]
    sums = [_graph_sums(matrix, nodes) for matrix in matrices]
    gaps = [abs(sums[0] - sums[1])] if len(sums) == 2 else []
    return np.concatenate([characters, *map(_first_few, lists), *sums, *gaps])


def _graph_sums(matrix: np.ndarray, nodes: list[int]) -> np.ndarray:
    """Degrees, edges by the gap between their nodes' numbers, closed walks of up to four edges, and the named nodes."""
    is_edge, (starts, ends) = (matrix > 0).astype(int), np.nonzero(matrix)
    walks = [np.trace(np.linalg.matrix_power(is_edge, length)) for length in (2, 3, 4)]
    named = [value for node in nodes for value in (node, matrix[node].sum(), matrix[:, node].sum())]
    lists = [np.sort(matrix.sum(1)), -np.sort(-matrix.sum(0)), np.bincount(abs(starts - ends))]
    return np.concatenate([*map(_first_few, lists), walks, named, abs(np.diff(nodes))])


def _first_few(values: Any) -> np.ndarray:
    return np.pad(np.array(values[:LISTED], float), (0, max(LISTED - len(values), 0)))


def thumbnail(env: Any) -> np.ndarray:
    """The first observation, at 16 px."""
    small = Image.fromarray(env.observe()["canvas"]).resize((THUMBNAIL_SIDE, THUMBNAIL_SIDE), Image.Resampling.BOX)
    return np.asarray(small).ravel() / 255


FEATURES = {"n-grams": ngrams, "counts": counts, "thumbnail": thumbnail}
