"""The reasoning methods, with a scripted model that knows only what its messages show."""

import collections
import json
import random
import re
import threading

import gymnasium as gym
import numpy as np
import pytest
from model_server import pictures, serving, words

from sketchenv import Reply
from sketchenv.agents.search import SearchAgent, read_vote
from sketchenv.evaluation import evaluate
from sketchenv.runs.folder import RunFolder
from sketchenv.session import Session
from sketchenv.wrappers import ChatWrapper

WALK, TILE, PAINT = "VisuoThink-Navigation-v0", "VisuoThink-Tiling-v0", "Easel-Programmatic-v0"


class Erring:
    """Makes the expert's move, but 30% of the time a wrong one. It votes on the feedback that the ballot quotes."""

    def __init__(self, env_id, tasks, options):
        self.env, self.lock = gym.make(env_id, split="test", **options), threading.Lock()
        self.sampled = collections.Counter()
        self.tasks = {self.env.reset(options={"task": task})[0]["canvas"].tobytes(): task for task in range(tasks)}

    def __call__(self, request):
        if "VOTE" in request["messages"][0]["content"]:
            stories = words(request).split("Candidate ")[1:]
            merits = [
                (bool(re.search("reached the goal|is full", story)), -story.count("Turn "), story[2:].strip())
                for story in stories
            ]
            return f"VOTE: {merits.index(max(merits)) + 1}"
        with self.lock:
            chat = ChatWrapper(self.env)
            chat.reset(options={"task": self.tasks[pictures(request)[0].tobytes()]})
            for said in (item["content"] for item in request["messages"] if item["role"] == "assistant"):
                chat.play(chat.turns.read(said))
            # The same question gets the same answer, unless it is sampled: so threads cannot change the results.
            question = str([self.env.task, [item["content"] for item in request["messages"][2::2]]])
            self.sampled[question] += bool(request.get("temperature"))
            rng = random.Random(f"{question} {(request.get('temperature') and self.sampled[question]) or 0}")
            right = self.env.expert()
            wrong = [
                call for move in np.flatnonzero(self.env.action_masks()) if (call := self.env.to_call(move)) != right
            ]
            return str(rng.choice(wrong) if wrong and rng.random() < 0.3 else right)


def run(server, env_id, out, method, **settings):
    return evaluate(env_id, "openai:m", out, model={"base_url": server.url}, method=method, **settings)


@pytest.mark.parametrize(("env_id", "options"), [(WALK, {"level": 5, "budget": 6}), (TILE, {"budget": 6})])
def test_search_clearly_beats_interleaved_and_every_call_is_counted(tmp_path, env_id, options):
    options, scores = {**options, "size": 45}, {}
    for method in ("interleaved", "search"):
        with serving(Erring(env_id, 30, options)) as server:
            summary = run(server, env_id, tmp_path / method, method, limit=30, options=options, concurrency=1)
        assert (summary["all"]["calls"], summary["privileged"]) == (server.count, method == "search")
        scores[method] = summary["all"]["score"]
    print(scores)
    assert scores["search"] >= scores["interleaved"] + 0.2
    for step in (episode := RunFolder(tmp_path / "search").episode(env_id, 0)).steps:
        assert step.reply == step.search["branches"][step.search["chosen"]][0]["reply"]
    assert len(list(episode.frames())) == len(episode.steps) + 1


def test_a_search_resumes_in_the_middle_of_its_tree(tmp_path):
    with serving(Erring(WALK, 1, {})) as server:
        assert run(server, WALK, tmp_path, "search", limit=1, max_calls=5)["all"]["steps"] == 0
        summary = run(server, WALK, tmp_path, "search", limit=1)["all"]
    keys = [json.loads(line)["key"] for line in (tmp_path / "calls" / WALK / "0.jsonl").read_text().splitlines()]
    assert summary["finished"] == 1
    assert len(set(keys)) == len(keys) == server.count


@pytest.mark.parametrize("env_id", [PAINT, "Easel-Maze-v1", "Easel-Handwriting-v1", "Sketchpad-Geometry-v1"])
def test_children_run_together_on_any_env_and_leave_the_real_episode_alone(env_id):
    env = gym.make(env_id, budget=3)
    env.reset(seed=0)
    move = "```python\nplt.plot([1, 2])\n```" if "Geometry" in env_id else str(env.expert(effort=0.05))
    together, asked = threading.Barrier(2, timeout=60), {}

    def ask(key, messages, tools=(), temperature=None):
        asked[key] = temperature, messages
        if key.endswith("vote"):
            return Reply(text="The second. VOTE: 2")
        together.wait()
        return Reply(text=f"From {key}\n{move}")

    session, before = Session(env, chat={"show_score": True}), env.observe()
    messages, chosen = session.chat.messages(), next(SearchAgent(ask, width=2).moves(session, 0))
    assert chosen.answer.text.startswith("From 0/1/0")
    assert (env.steps, session.chat.messages()) == (0, messages)
    assert np.array_equal(env.observe()["canvas"], before["canvas"])
    assert collections.Counter(temperature for temperature, _ in asked.values()) == {0.8: 2, 0: 5}
    assert not re.search("Score so far|The judge", str(asked["0/vote"]))
    assert all(step["pictures"] for branch in chosen.search["branches"] for step in branch)


def test_votes():
    votes = {"VOTE: 2": 1, "1 fails.\n**Vote:** Candidate 3": 2, "2": 1, r"VOTE: \boxed{2}": 1, "Candidate 1.": 0}
    votes |= dict.fromkeys(["VOTE: 2 (it takes 3 turns)", "VOTE: 2, which is shortest", "VOTE: **2**. It wins."], 1)
    assert read_vote(Reply(text="VOTE: 2", truncated=True), 3) is None
    votes |= dict.fromkeys(
        [
            "VOTE: 4",
            "VOTE: 2 or 3",
            "I would not vote for 1. 2 is best.",
            "VOTE: 1 VOTE: 2",
            "1 or 2",
            "VOTE: not 2",
            "",
        ]
    )
    assert {text: read_vote(Reply(text=text), 3) for text in votes} == votes


@pytest.mark.parametrize("method", ["cot", "vot"])
def test_a_plan_is_one_call_whose_moves_are_replayed(tmp_path, method):
    env, plan = gym.make(WALK, split="test"), []
    env.reset(options={"task": 0})
    while env.running:
        plan.append(str(env.expert()))
        env.step(env.expert())
    for moves, score in ((plan, 1), (plan[:2], 0)):
        with serving(lambda request, moves=moves: "\nThen ".join(moves)) as server:
            summary = run(server, WALK, tmp_path / str(score), method, limit=1)["all"]
        assert (server.count, summary["score"], summary["figures"]["invalid"]["mean"]) == (1, score, 0)
    assert ("draw the state" in server.last_request["messages"][0]["content"]) == (method == "vot")


def test_a_drawing_or_code_beside_a_planned_answer_does_not_void_it(tmp_path):
    reply = "```\n0 - 3\n```\n```python\npath = [0, 3]\n```\nANSWER: yes\n\nAs you could check."
    with serving(lambda request: reply) as server:
        run(server, "Sketchpad-Connectivity-v0", tmp_path, "vot", limit=1)
    assert RunFolder(tmp_path).episode("Sketchpad-Connectivity-v0", 0).steps[0].feedback.endswith("as yes.")


def test_the_executor_sees_text_alone(tmp_path):
    with serving(lambda request: '{"tool": "move", "direction": "up", "steps": 1}') as server:
        run(server, WALK, tmp_path, "executor", limit=1)
    assert pictures(server.last_request) == []
    assert "@" in words(server.last_request)


@pytest.mark.parametrize("sketches", ["shown", "blank"])
def test_blank_sketches_hide_only_what_the_model_drew(tmp_path, sketches):
    with serving(lambda request: "```python\nplt.plot([1, 2])\n```") as server:
        run(
            server,
            "Sketchpad-Geometry-v1",
            tmp_path,
            "interleaved",
            limit=1,
            options={"budget": 2},
            chat={"sketches": sketches},
        )
    diagram, sketch = pictures(server.last_request)
    assert diagram.min() < 50
    assert sketch.min() == 255 * (sketches == "blank")
