import gymnasium as gym
import pytest
from helpers import same

from sketchenv import Episode
from sketchenv.core.baselines import play_expert
from sketchenv.models import Declined
from sketchenv.session import Session

WALK = "VisuoThink-Navigation-v0"


def started(env_id=WALK, **options):
    env = gym.make(env_id, split="test", **options)
    env.reset(options={"task": 0})
    return env


def test_an_episode_is_played_and_recorded_with_no_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    env, lengths = started(budget=3), []
    episode = Session(env, on_step=lambda so_far: lengths.append(len(so_far.steps))).play_out(play_expert(env, 0))
    assert (lengths, episode.metrics["score"], episode.ending) == ([1, 2, 3], 1, "done")  # on its very last step
    assert not list(tmp_path.iterdir())
    episode.save("walk.jsonl")
    assert same(list(Episode.load("walk.jsonl").frames())[-1], env.observe()["canvas"])


def test_a_resumed_session_has_the_same_conversation():
    first, second = Session(started(), chat={}), Session(started(), chat={})
    assert not first.play_out(["No call here.", str(first.env.expert())]).finished
    second.resume(first.episode)
    assert second.chat.messages() == first.chat.messages()


def test_a_fork_leaves_its_session_alone_and_asks_no_judge():
    stored = []
    session = Session(started("Easel-Handwriting-v1"), chat={}, on_step=stored.append)
    before, fork = session.chat.messages(), session.fork()
    assert fork.play_out(play_expert(fork.env, 0)).metrics["score"] == 0
    assert (session.chat.messages(), session.episode.steps, stored) == (before, [], [])
    pytest.importorskip("rapidocr")
    assert session.play_out(play_expert(session.env, 0)).metrics["score"] == 1


def test_an_agent_that_cannot_be_asked_ends_its_episode():
    def moves(env):
        yield env.expert()
        raise Declined("No.")

    episode = Session(env := started()).play_out(moves(env))
    assert (episode.ending, len(episode.turns), episode.steps[-1].feedback) == ("declined", 1, "No.")
