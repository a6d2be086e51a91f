import numpy as np
import pytest

from sketchenv.core.episode import Episode, Header, Step
from sketchenv.evaluation.results import _csv
from sketchenv.evaluation.statistics import estimate, figures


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
    rates = {"invalid": 2 / 6, "truncated": 1 / 6, "repeated": 2 / 6}
    assert figures(Episode(header=header, steps=steps)) == pytest.approx(expected | rates)


def test_an_interval_is_close_to_normal_theory(rng):
    sample = rng.normal(0.5, 0.1, 200)
    result, half_width = estimate(sample), 1.96 * sample.std() / np.sqrt(200)
    assert (result["low"], result["high"]) == pytest.approx(sample.mean() + np.array([-1, 1]) * half_width, abs=1e-3)


def test_small_and_perfect_samples_claim_no_certainty():
    assert estimate([0.4]) == {"mean": 0.4, "low": None, "high": None}
    assert estimate([1.0] * 10, pass_or_fail=True)["low"] == pytest.approx(10 / (10 + 1.96**2), abs=1e-3)


def test_formulas_stay_text_in_a_spreadsheet():
    assert _csv([{"a": "=1+1", "b": -2, "c": "\t@x"}]).splitlines()[1] == b"'=1+1,-2,'\t@x"
