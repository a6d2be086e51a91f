import itertools

import numpy as np
import pytest
import scipy.stats

from sketchenv.evaluation.figures import estimates, figures
from sketchenv.evaluation.results import as_csv
from sketchenv.evaluation.statistics import (
    Scale,
    estimate,
    paired_p_value,
    training_difference,
    weighted_estimate,
    weighted_p_value,
)
from sketchenv.records.episode import Episode, Header, Step


def test_the_figures_of_an_episode_that_ends_early():
    fields = {"written_by": "", "env_id": "", "task": 0, "problem": {}}
    header = Header(**fields, options={"budget": 7}, metrics={"score": 0.9})
    calls = [{"tool": "a", "arguments": {"x": value}} for value in (1, "1", 2, 1.0)] + [{"error": "none"}] * 2
    steps = [
        Step(action=call, reward=0, metrics={"score": score}, invalid="error" in call)
        for call, score in zip(calls, (0.1, 0.6, 0.4, 0.3, 0.3, 0.3), strict=True)
    ]
    steps[-1].truncated = True
    expected = {"score": 0.3, "half": 0.4, "auc": 2.3 / 7, "best": 0.6, "gap": 0.3}
    rates = {"invalid": 2 / 6, "invalid_turns": 2 / 6, "truncated": 1 / 6, "repeated": 2 / 6}
    rates |= {"invalid_unreadable": 1 / 6, "invalid_cut_off": 1 / 6, "invalid_arguments": 0, "invalid_rules": 0}
    assert figures(Episode(header=header, steps=steps)) == pytest.approx(expected | rates)


@pytest.mark.parametrize(("passes", "count"), [(0, 2), (2, 2), (3, 4), (10, 10), (37, 120)])
def test_passes_and_failures_get_the_exact_binomial_interval(passes, count):
    result = estimate([1] * passes + [0] * (count - passes))
    assert (result["low"], result["high"]) == pytest.approx(scipy.stats.binomtest(passes, count).proportion_ci())
    assert estimate([0.4])["low"] is None


def test_the_interval_is_close_to_gaffkes_by_sampling(rng):
    sample = rng.beta(2, 5, 20)
    weights = scipy.stats.dirichlet.rvs(np.ones(21), 100_000, rng)
    ends = np.quantile(weights @ np.append(sample, 0), 0.025), np.quantile(weights @ np.append(sample, 1), 0.975)
    assert (estimate(sample)["low"], estimate(sample)["high"]) == pytest.approx(ends, abs=0.01)


def test_a_weighted_sums_interval_by_sampling(rng):
    samples, weights = [rng.integers(2, size=30), rng.beta(2, 5, 10), rng.random(20)], [2, 0.5, 1]

    def end(added, share):
        means = [rng.dirichlet(np.ones(len(each) + 1), 100_000) @ np.append(each, added) for each in samples]
        return np.quantile(np.dot(weights, means), share)

    found = weighted_estimate(samples, weights)
    assert (found["low"], found["high"]) == pytest.approx((end(0, 0.025), end(1, 0.975)), abs=0.005 * sum(weights))


def test_a_mean_far_below_its_scale_takes_nothing_from_the_others():
    found = weighted_estimate([[0] * 40, [1] * 40], [0.5, 0.5], [Scale(0.82, 0.99), Scale(0.2, 1)])
    alone = weighted_estimate([[1] * 40], [0.5], [Scale(0.2, 1)])
    assert found == pytest.approx(alone, abs=0.005)
    assert alone["low"] == pytest.approx(0.5 * (0.025 ** (1 / 40) - 0.2) / 0.8)


@pytest.mark.parametrize("truths", [[0.5] * 8, [0.9] * 8, [0.1, 0.3, 0.5, 0.5, 0.55, 0.7, 0.9, 1]])
def test_the_interval_of_clipped_means_holds_at_the_ends_of_the_scale(rng, monkeypatch, truths):
    monkeypatch.setattr("sketchenv.evaluation.statistics.DRAWS", 500)
    truth = np.clip((np.array(truths) - 0.5) / 0.4, 0, 1).mean()
    trials = (rng.random((8, 100)) < np.array(truths)[:, None] for _ in range(150))
    found = [weighted_estimate(samples, [1 / 8] * 8, [Scale(0.5, 0.9)] * 8) for samples in trials]
    assert np.mean([each["low"] <= truth <= each["high"] for each in found]) >= 0.94


def test_the_test_of_clipped_means_by_trying_every_swap(rng):
    weights, scales = [0.25, 0.75], [Scale(0.5, 0.7), Scale(0.1, 1)]

    def gap(pair):
        means = np.clip((pair.mean(-1) - [0.5, 0.1]) / [0.2, 0.9], 0, 1) @ weights
        return abs(means[0] - means[1])

    for _ in range(5):
        pair = rng.integers(4, size=(2, 2, 4)) / 3
        swaps = (np.reshape(each, (2, 4)) for each in itertools.product([False, True], repeat=8))
        expected = np.mean([gap(np.where(swap, pair[::-1], pair)) >= gap(pair) - 1e-9 for swap in swaps])
        assert weighted_p_value(*pair, weights, scales) == pytest.approx(expected)


def test_training_runs_are_compared_by_welchs_test_or_the_paired_one_where_there_is_one_kind_of_luck(rng):
    seeds, tasks = ([0.4, 0.5, 0.7], [0.1, 0.3]), rng.random((2, 30))
    of_seeds = [np.add.outer(each, tasks[0]) for each in seeds]
    of_tasks = [np.tile(each, (3, 1)) for each in tasks]
    for runs, expected in (
        (of_seeds, scipy.stats.ttest_ind(*seeds, equal_var=False)),
        (of_tasks, scipy.stats.ttest_rel(*tasks)),
    ):
        found = training_difference(*runs)
        assert (found.p_value, found.low, found.high) == pytest.approx((expected[1], *expected.confidence_interval()))
    one_seed = training_difference(of_tasks[0], tasks[1:])
    assert (one_seed.p_value, one_seed.covers_seeds) == (paired_p_value(tasks[0] - tasks[1]), False)


def test_runs_that_never_vary_are_as_sure_as_a_swap_test_on_their_tasks():
    for tasks in (1, 3, 8):
        ones = np.ones((3, tasks))
        assert training_difference(0.7 * ones, 0.1 * ones).p_value == pytest.approx(paired_p_value([0.6] * tasks))
        assert training_difference(ones, ones)[:2] == (0, 1)


@pytest.mark.parametrize(("of_seed", "of_task", "of_both"), [(1, 2, 0.1), (0, 0, 1), (1, 2, 4)])
def test_false_alarms_are_one_in_twenty_when_seeds_and_tasks_both_vary(rng, of_seed, of_task, of_both):
    shapes = {(5, 1): of_seed, (1, 20): of_task, (5, 20): of_both}
    trials = sum(rng.normal(0, spread, (1000, 2, *shape)) for shape, spread in shapes.items())
    found = [training_difference(*runs) for runs in trials]
    assert 0.025 < np.mean([each.p_value <= 0.05 for each in found]) < 0.07
    assert all((each.p_value <= 0.05) == (each.low > 0 or each.high < 0) for each in found)


def test_equal_values_get_equal_intervals_under_any_name():
    found = estimates([{"score": 1.0, "best": 1.0}] * 32)
    assert found["score"] == found["best"]
    assert found["best"]["low"] < 0.9


@pytest.mark.parametrize("count", [2, 3, 4, 6, 10, 30])
def test_coverage_and_false_alarms_by_simulation(rng, count):
    """benchmarks/intervals.py runs more trials, on more kinds of score."""
    alarms = []
    for scores in (np.repeat([0.0, 1.0], [1, 9]), np.append(rng.uniform(0.95, 1, 90), np.zeros(10)), rng.random(100)):
        intervals = [estimate(rng.choice(scores, count)) for _ in range(200)]
        assert np.mean([each["low"] <= scores.mean() <= each["high"] for each in intervals]) >= 0.93
        alarms += [paired_p_value(rng.choice(scores, count) - rng.choice(scores, count)) <= 0.05 for _ in range(100)]
    assert scipy.stats.binomtest(sum(alarms), len(alarms), 0.05, "greater").pvalue > 0.01


def test_the_paired_test_is_exact_by_brute_force():
    differences = np.array([0.3, -0.1, 0.25, 0, 0.4, 0.05, 0.2])
    means = abs(np.array(list(itertools.product((1, -1), repeat=7))) @ differences)
    assert paired_p_value(differences) == pytest.approx(np.mean(means >= abs(differences.sum()) - 1e-12))
    assert [paired_p_value([1] * count) for count in (1, 4, 6)] == [1, 1 / 8, 1 / 32]


def test_formulas_stay_text_in_a_spreadsheet():
    assert as_csv([{"a": "b"}]) == b"a\r\nb\r\n"
    assert as_csv([{"a": "\N{GREEK SMALL LETTER ALPHA}"}]).startswith(b"\xef\xbb\xbfa")
    assert as_csv([{"a": "=1+1", "b": -2, "c": "\t@x"}]).splitlines()[1] == b"'=1+1,-2,'\t@x"
