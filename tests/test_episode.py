import gymnasium as gym
import numpy as np
import pytest
from helpers import TESTS

from sketchenv import Episode, ToolCall
from sketchenv.records.replaying import EpisodeError


@pytest.fixture
def saved(tmp_path, rng):
    env = gym.make("Easel-Natural-v0", references=[rng.integers(0, 256, (30, 40, 3), np.uint8)], size=(30, 40))
    env.reset(seed=0)
    episode = Episode.begin(env)
    for action in (rng.random(13), env.expert(effort=0.1), ToolCall(error="no call \ud800"), [2] * 13):
        _, reward, _, _, info = env.step(action)
        episode.add(action, reward, not env.running, info)
    episode.save(tmp_path / "episode.jsonl")
    return tmp_path / "episode.jsonl", episode, env


def test_a_record_replays_without_the_users_pictures(saved):
    path, episode, env = saved
    assert Episode.load(path) == episode
    assert np.array_equal(list(Episode.load(path).frames())[-1], env.observe()["canvas"])


def test_a_cut_last_line_is_dropped_but_damage_is_named(saved):
    path, episode, _ = saved
    whole = path.read_bytes()
    path.write_bytes(whole[:-10])
    assert Episode.load(path).steps == episode.steps[:-1]
    path.write_bytes(whole.replace(b'"reward"', b'"oops"', 1))
    with pytest.raises(EpisodeError, match="line 2: reward"):
        Episode.load(path)
    path.write_bytes(whole.replace(b'"version": 1', b'"version": 99'))
    with pytest.raises(EpisodeError, match="newer sketchenv"):
        Episode.load(path)


def test_a_record_saved_again_on_windows_reads_the_same(saved):
    path, episode, _ = saved
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n").rstrip())
    assert Episode.load(path) == episode


def test_an_altered_score_is_caught_and_no_module_is_imported(saved):
    _, episode, _ = saved
    episode.steps[1].metrics["score"] += 0.01
    with pytest.raises(EpisodeError, match="step 2 replays"):
        list(episode.frames())
    episode.header.env_id = "this:Easel-Natural-v0"
    with pytest.raises(EpisodeError, match="not registered"):
        episode.make_env()


def test_a_stored_version_1_record_still_replays():
    episode = Episode.load(TESTS / "stored" / "episode-v1.jsonl")
    assert episode.finished
    assert len(list(episode.frames())) == 7


def test_an_answer_replays_as_it_was_read_then_and_code_is_never_run_again():
    episodes = [Episode.load(path) for path in sorted(TESTS.glob("stored/run-v1-answers/episodes/*/*.jsonl"))]
    assert [len(list(episode.frames())) - 1 for episode in episodes] == [1, 2, 3, 2, 1, 1]
    episodes[2].steps[0].evidence = {}
    with pytest.raises(EpisodeError, match="step 1 lacks the evidence"):
        list(episodes[2].frames())


@pytest.mark.parametrize("env_id", ["Pencil-Trace-v0", "Pencil-Annotate-v0"])
def test_a_record_replays_at_a_size_that_is_too_small_for_the_default_level(env_id):
    env = gym.make(env_id, level=[1, 2], size=64 if "Trace" in env_id else 128).unwrapped
    for task in (0, 1):
        env.reset(options={"task": task})
        episode, move = Episode.begin(env), env.expert()
        _, reward, terminated, _, info = env.step(move)
        episode.add(move, reward, terminated, info)
        assert np.array_equal(list(episode.frames())[-1], env.observe()["canvas"])
