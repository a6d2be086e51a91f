"""Searches for ways to pass the questions without their skill.

    python benchmarks/shortcuts.py [--store] [--no-fit] [--levels 3 4] [Chess Parity ...]

For each env and level, learners are fitted to 2,000 training tasks. They and the env's hand-written rules then play
1,000 other training tasks, and the test split. The best on those 1,000 is the strongest: choosing on 120 test tasks
would pick the luckiest. `--store` makes it the env's `shortcut` agent.

Fitting needs scikit-learn and LightGBM. After a change to the rules alone, `--no-fit` is far quicker: the stored
shortcut takes the learners' place.
"""

import argparse
import itertools
import warnings
from typing import NamedTuple

import gymnasium as gym
import numpy as np

from sketchenv.envs import SUITES
from sketchenv.envs.sketchpad.functions import bend_at_points
from sketchenv.envs.sketchpad.graphs import equal_closed_walks, joined_within
from sketchenv.envs.sketchpad.shortcuts import FEATURES, file_of, load, predict

FITTED, HELD_OUT = 2000, 1000
FEATURE_SETS = [*([name] for name in FEATURES), list(FEATURES)]
PENALTIES = np.logspace(0, 6, 7)
TREES = {"n_estimators": 100, "num_leaves": 12, "colsample_bytree": 0.3, "max_bin": 63, "n_jobs": 1, "verbose": -1}
# Rules that go so far as to solve the task. They are measured, and never chosen.
SOLVERS = {
    "Convexity": {f"the bend at {count} points": bend_at_points(count) for count in (4, 5, 9)},
    "Connectivity": {f"a path of up to {edges} edges": joined_within(edges) for edges in (4, 5)},
    "Isomorphism": {f"equal closed walks of {edges} edges": equal_closed_walks(edges) for edges in (5, 8)},
}


class Tasks(NamedTuple):
    features: dict  # by name, a row for each task
    guesses: dict  # by rule, an answer for each task
    labels: np.ndarray

    def columns(self, names):
        return np.hstack([self.features[name] for name in names])

    def accuracy(self, answers):
        if self.labels.dtype.kind == "f":
            return np.mean(abs(np.array(answers) - self.labels) <= 0.01 * self.labels)
        return np.mean(np.array(answers) == self.labels)


def collect(env, numbers, feature_names, rules):
    features, guesses, labels = {name: [] for name in feature_names}, {name: [] for name in rules}, []
    for task in numbers:
        env.reset(options={"task": task})
        labels.append(env.problem["label"])
        for name in features:
            features[name].append(FEATURES[name](env))
        for name, rule in rules.items():
            guesses[name].append(rule(env.given()))
    return Tasks({name: np.array(rows) for name, rows in features.items()}, guesses, np.array(labels))


def fit_linear(columns, labels, as_classes):
    from sklearn.linear_model import RidgeClassifierCV, RidgeCV
    from sklearn.preprocessing import StandardScaler

    scaler = StandardScaler().fit(columns)
    model = (RidgeClassifierCV if as_classes else RidgeCV)(PENALTIES).fit(scaler.transform(columns), labels)
    weights = np.atleast_2d(model.coef_).T / scaler.scale_[:, None]
    bias = np.atleast_1d(model.intercept_) - scaler.mean_ @ weights
    if as_classes and weights.shape[1] == 1:  # of two classes, only the second has a score
        weights, bias = weights * (0, 1), bias * (0, 1)
    return {"weights": weights.astype(np.float32), "bias": bias}


def fit_trees(columns, labels, as_classes):
    import lightgbm

    model = (lightgbm.LGBMClassifier if as_classes else lightgbm.LGBMRegressor)(**TREES).fit(columns, labels)
    dump, nodes = model.booster_.dump_model(), []

    def add(node):
        """Rows of a feature, a threshold or a leaf's value, and two children."""
        nodes.append(None)
        index = len(nodes) - 1
        if "leaf_value" in node:
            nodes[index] = (0, node["leaf_value"], index, index)
        else:
            nodes[index] = (node["split_feature"], node["threshold"], add(node["left_child"]), add(node["right_child"]))
        return index

    roots = np.reshape(
        [add(tree["tree_structure"]) for tree in dump["tree_info"]], (-1, dump["num_tree_per_iteration"])
    )
    if as_classes and roots.shape[1] == 1:  # of two classes, only the second has a score
        roots = np.hstack([np.full_like(roots, add({"leaf_value": 0})), roots])
    feature, value, left, right = np.transpose(nodes)
    children = np.column_stack([left, right]).astype(np.int32)
    return {"roots": roots, "feature": feature.astype(np.int16), "value": value, "children": children}


def fit_learners(fitted):
    """Each learner, by name, in the form that the `shortcut` agent loads."""
    kind = fitted.labels.dtype.kind
    forms = {"f": [False], "i": [True, False]}.get(kind, [True])  # whether the answers are taken as classes
    learners = {"linear": fit_linear, "trees": fit_trees}
    for names, learner, as_classes in itertools.product(FEATURE_SETS, learners, forms):
        model = learners[learner](fitted.columns(names), fitted.labels, as_classes)
        output = {"labels": np.unique(fitted.labels)} if as_classes else {"decimals": np.array(4 * (kind == "f"))}
        title = f"{learner}{'' if as_classes else ' (regression)'} on {names[0] if len(names) == 1 else 'all features'}"
        yield title, {**model, **output, "features": np.array(names)}


def score(candidate, tasks):
    if "rule" in candidate:
        return tasks.accuracy(tasks.guesses[str(candidate["rule"])])
    return tasks.accuracy([predict(candidate, row) for row in tasks.columns(candidate["features"])])


def search(env_id, level, store, fit):
    training, test = (gym.make(env_id, level=level, split=split, pad="tools") for split in ("train", "test"))
    candidates = {rule: {"rule": np.array(rule)} for rule in test.rules}
    if fit:
        candidates |= dict(fit_learners(collect(training, range(FITTED), FEATURES, {})))
    elif "rule" not in (stored := load(file_of(test, level))):
        candidates["the stored learner"] = stored
    features = {name for each in candidates.values() for name in each.get("features", ())}
    solvers = SOLVERS.get(env_id.split("-")[1], {})
    held_out = collect(training, range(FITTED, FITTED + HELD_OUT), features, {**test.rules, **solvers})
    tested = collect(test, range(test.num_tasks), features, test.rules)
    results = [(score(each, held_out), score(each, tested), name, each) for name, each in candidates.items()]
    on_held_out, on_test, name, strongest = max(results, key=lambda result: result[0])
    chance = max(tested.accuracy([label] * len(tested.labels)) for label in held_out.labels[:200])
    print(
        f"{env_id} level {level}: chance {chance:.0%}. Strongest: {name}, {on_held_out:.1%} on held-out tasks and "
        f"{on_test:.1%} on the test split. The luckiest of {len(results)} there: {max(r[1] for r in results):.1%}",
        flush=True,
    )
    for solver in solvers:
        print(f"    Solving by {solver}: {held_out.accuracy(held_out.guesses[solver]):.1%} on held-out tasks")
    if store:
        np.savez_compressed(file_of(test, level), **strongest)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*")
    parser.add_argument("--levels", nargs="+", type=int)
    parser.add_argument("--store", action="store_true")
    parser.add_argument("--no-fit", dest="fit", action="store_false")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "X does not have valid feature names")
    for env_id in SUITES["sketchpad"]:
        if not arguments.names or env_id.split("-")[1] in arguments.names:
            for level in arguments.levels or gym.make(env_id).levels:
                search(env_id, level, arguments.store, arguments.fit)
