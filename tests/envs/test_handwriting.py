import gymnasium as gym
import numpy as np
import pytest
from helpers import play_expert
from model_server import pictures, serving, words

from sketchenv import ToolCall
from sketchenv.envs.easel.handwriting import paths_of
from sketchenv.envs.easel.ink import pen_call, straight
from sketchenv.evaluation import evaluate
from sketchenv.evaluation.report import write_report
from sketchenv.models import ProviderError
from sketchenv.runs.folder import RunFolder

ENV = "Easel-Handwriting-v1"


def write_and_submit(env, text):
    assert {env.step(pen_call(path))[1] for path in paths_of(text)} == {0}
    return env.step(ToolCall("submit"))[4]


@pytest.mark.parametrize(
    ("text", "score"), [("hello", 1), ("helxo", 0.8), ("hel", 0.6), ("ello", 0.2), ("helloween", 5 / 9)]
)
def test_letters_count_in_their_position_and_misspellings_stay(text, score):
    env = gym.make(ENV, split="test")
    env.reset(options={"task": 0})
    info = write_and_submit(env, text)
    assert info["score"] == score
    assert "rapidocr" in info["feedback"]


def test_any_words():
    env = gym.make(ENV, words=["Zürich", "R2D2", "ice cream", "extraordinary"])
    scores = [(env.reset(options={"task": task}), play_expert(env))[1] for task in range(4)]
    assert scores == [pytest.approx(5 / 6), 1, 1, 1]  # the expert's alphabet has no accents
    for word in ("", "?!", "x" * 17, 5):
        with pytest.raises(ValueError, match="a word is"):
            gym.make(ENV, words=[word])


def test_scribbles_earn_nothing(rng):
    env, scores = gym.make(ENV, split="test"), []
    for task in range(30):
        env.reset(options={"task": task})
        for _ in range(rng.choice([2, 8, 30])):
            env.step(rng.random(13) * np.resize([1, 0.3], 13))
        scores.append(env.step(ToolCall("submit"))[1])
    assert np.mean(scores) < 0.02


def test_a_model_judge_is_recorded_never_told_the_word_and_not_asked_again(tmp_path):
    with serving(lambda request: "I see five letters. <text>Hxllo</text>") as server:
        options = {"judge": "openai:reader", "judge_url": server.url}
        assert evaluate(ENV, "expert", tmp_path, limit=1, options=options)["all"]["score"] == 0.8
        write_report([tmp_path])
    assert (server.count, len(pictures(server.last_request))) == (1, 1)
    assert "hello" not in words(server.last_request).lower()
    assert RunFolder(tmp_path).episode(ENV, 0).header.options["judge"] == "openai:reader"


def test_a_failing_judge_costs_no_step():
    with serving(lambda request: "I would rather not say.") as server:
        env = gym.make(ENV, words="ab", judge="anthropic:reader", judge_url=server.url)
        env.reset()
        with pytest.raises(ProviderError, match="no transcription"):
            write_and_submit(env, "ab")
        steps, server.script = env.steps, lambda request: "ab"
        assert (env.step(ToolCall("submit"))[1], env.steps) == (1, steps + 1)


def test_each_word_must_stay_in_its_box_and_stray_ink_costs():
    boxes = [[100, 100, 600, 300], [300, 500, 800, 700]]

    def score(*extra_paths):
        env = gym.make(ENV, level=4)
        env.reset(options={"word": "cat dog", "boxes": boxes})
        for path in [*paths_of("cat dog", boxes), *extra_paths]:
            env.step(pen_call(path))
        return env.step(ToolCall("submit"))[1]

    assert score() == 1
    assert score(straight((0.09, 0.11), (0.11, 0.11))) == pytest.approx(0.5, abs=0.01)
    assert 0.5 < score(straight((0.1, 0.9), (0.9, 0.9))) < 0.9
    with pytest.raises(ValueError, match="boxes must list 2"):
        gym.make(ENV).reset(options={"word": "cat dog", "boxes": boxes[::-1]})


def test_a_traced_letter_pays_at_every_stroke_and_needs_no_judge():
    env = gym.make(ENV, level=1, judge="openai:never-called")
    env.reset(seed=0)
    assert 0 < env.step(env.expert())[1] < 0.95 <= play_expert(env)
