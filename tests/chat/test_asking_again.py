import gymnasium as gym
import pytest

from sketchenv import Episode, Reply
from sketchenv.chat.messages import text_of
from sketchenv.evaluation import evaluate
from sketchenv.evaluation.regrade import regrade
from sketchenv.rollouts import Rollout
from sketchenv.session import Move, Session
from sketchenv.tools import ToolCall
from sketchenv.wrappers import ChatWrapper

FLOW = "Sketchpad-MaxFlow-v1"


def started(env_id=FLOW, **options):
    env = gym.make(env_id, split="test", **options)
    env.reset(options={"task": 0})
    return env


@pytest.mark.parametrize("history", [0, 5])
@pytest.mark.parametrize("pad", ["code", "tools"])
@pytest.mark.parametrize(
    ("env_id", "reply"),
    [
        ("Sketchpad-Convexity-v1", "ANSWER: Based on the plot, the function is convex."),
        (FLOW, "ANSWER: The maximum flow from the source node (8) to the sink node (11) is 25."),
        ("Sketchpad-Parity-v1", "ANSWER: Even so, it has no symmetry"),
        (FLOW, "The cut is small.\n\nSo the answer is 25."),
        (FLOW, "ANSWER: " + "very " * 500 + "many"),
    ],
    ids=lambda value: value[:20],
)
def test_an_answer_that_is_not_understood_is_asked_for_again_even_in_the_only_turn(env_id, reply, pad, history):
    chat = ChatWrapper(env := started(env_id, budget=1, pad=pad), history=history)
    before, first_info = chat.reset(options={"task": 0})
    messages, reward, terminated, _, info = chat.step(reply)
    assert (reward, terminated, env.steps, env.refusals) == (0, False, 0, 0)
    assert (messages[:-2], text_of(messages[-2]), messages[-2:]) == (before, reply, chat.appended())
    assert text_of(messages[-1]) == f"{info.pop('feedback')}\nTurn 1 of 1."
    assert info == first_info | {"invalid": True}
    assert chat.step(env.expert().arguments["answer"])[1:3] == (1, True)


def test_each_turn_has_one_second_chance_and_a_cut_off_reply_none():
    session = Session(env := started(budget=3), chat={})
    steps = []
    for reply in [Reply(text="ANSWER: about", truncated=True), *["ANSWER: about 3"] * 4]:
        session.play(reply)
        steps.append((env.steps, session.turn_key))
    assert steps == [(1, "1"), (1, "1/again"), (2, "2"), (2, "2/again"), (3, "3")]
    assert (session.episode.ending, env.refusals) == ("budget", 3)


def test_a_record_keeps_the_first_try_and_resumes_and_replays(tmp_path):
    session = Session(started(pad="tools"), chat={})
    first = Reply(text="ANSWER: about 3", input_tokens=10, output_tokens=5)
    session.play_out([first, Reply(text='{"tool": "zoom", "box": [0, 0, 500, 500]}', input_tokens=20, output_tokens=1)])
    session.episode.save(tmp_path / "episode.jsonl")
    stored = Episode.load(tmp_path / "episode.jsonl")
    [step] = stored.steps
    assert (step.first_try.reply, step.invalid, step.input_tokens, step.output_tokens) == (first.text, False, 30, 6)
    resumed = Session(started(pad="tools"), chat={})
    resumed.resume(stored)
    assert resumed.chat.messages() == session.chat.messages()
    assert len(list(stored.frames())) == 2


def test_a_plan_is_asked_for_again_with_its_reasoning_in_view():
    session, reply = Session(env := started(), chat={}), Reply(text="The cut is 12 + 13.\n\nSo it is 25.")
    [call] = env.dialogue.read_plan(reply, env.tools)
    session.play(Move(call, source=reply))
    assert (text_of(session.chat.messages(as_plan=True)[-2]), env.steps) == (reply.text, 0)


def test_the_second_chance_follows_snapshots_forks_and_resets():
    session = Session(started(), chat={})
    fresh = session.snapshot()
    session.play("It is about 3.")
    asked = session.snapshot()
    assert session.fork().play("3").first_try.reply == "It is about 3."
    session.restore(fresh)
    assert session.play("3").first_try is None
    session.restore(asked)
    assert (session.play("It is about 3.").invalid, session.env.steps) == (True, 1)
    session.restore(asked)
    session.reset(options={"task": 0})
    assert session.play("3").first_try is None


def test_a_native_call_and_a_trainers_rollout_are_asked_again_but_a_bare_env_is_not():
    vague = ToolCall("answer", {"answer": "about 3"})
    assert Session(started(budget=1)).play(vague).terminated
    assert not Session(started(budget=1), chat={}).play(vague).terminated
    rollout = Rollout(env := started(budget=1), 0)
    assert "one integer" in text_of(rollout.answer("ANSWER: about 3"))
    assert rollout.answer(env.expert().arguments["answer"]) is None
    assert rollout.finish() == (1, 1, 0)


class Wordy:
    chat = True

    def reset(self, chat, seed):
        self.answer = chat.unwrapped.expert().arguments["answer"]

    def act(self, messages):
        return Reply(text=f"ANSWER: It is {self.answer}." if len(messages) == 2 else self.answer, output_tokens=3)


def test_a_run_counts_both_replies_and_regrades_unchanged(tmp_path, monkeypatch):
    monkeypatch.setattr("helpers.Wordy", Wordy, raising=False)
    summary = evaluate(FLOW, "helpers:Wordy", tmp_path / "run", limit=1, options={"budget": 1, "pad": "tools"})
    assert [summary["all"][name] for name in ("score", "steps", "output_tokens")] == [1, 1, 6]
    assert regrade(tmp_path / "run", tmp_path / "again") == (summary, [])
