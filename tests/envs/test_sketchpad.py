import copy
import json

import gymnasium as gym
import pytest
from helpers import id_of, mean_score, public_tasks, same

from sketchenv import Episode, ToolCall
from sketchenv.chat.messages import text_of
from sketchenv.core.task_files import TaskError
from sketchenv.envs import SUITES
from sketchenv.sandbox import Notebook
from sketchenv.wrappers import ChatWrapper


def make(name, **options):
    return gym.make(id_of(name), **options)


@pytest.mark.parametrize("env_id", SUITES["sketchpad"])
def test_listing_every_choice_or_echoing_earns_nothing(env_id):
    env = gym.make(env_id)
    for seed in range(3):
        env.reset(seed=seed)
        everything = list(map(str, getattr(env, "answers", range(50))))[:50]
        echoes = env.instruction()[:600], env.instruction().split("\n")[0]
        for text in ("all of the choices", ", ".join(everything), " ".join(everything), *echoes):
            _, reward, terminated, _, info = env.step(ToolCall("answer", {"answer": text}))
            assert (reward, terminated, info["invalid"]) == (0, False, True), text


@pytest.mark.parametrize(
    ("name", "folder", "disputed", "undecided"),
    [
        ("Parity", "math_parity", {"94", "164"}, 1),
        ("Convexity", "math_convexity", set(), 1),
        ("Connectivity", "graph_connectivity", set(), 0),
        ("MaxFlow", "graph_maxflow", set(), 0),
        ("Isomorphism", "graph_isomorphism", set(), 0),
        ("Chess", "winner_id", set(), 18),
    ],
)
def test_experts_agree_with_the_public_labels_but_for_flagged_ones(name, folder, disputed, undecided):
    env, results = make(name, tasks=public_tasks("sketchpad", folder)), {}
    for task, (path, _) in enumerate(env.problem_source.items):
        env.reset(options={"task": task})
        results[path.parent.name] = env.step(env.expert())[4]
    assert {task for task, info in results.items() if info["disputed_label"]} == disputed
    assert sum(info["undecided"] for info in results.values()) == undecided
    assert all(info["score"] or info["disputed_label"] or info["undecided"] for info in results.values())


def test_public_geometry_and_vision_tasks_load_and_are_scored_by_their_labels():
    for folder, tolerance in ((("sketchpad", "geometry"), 0.01), (("visuothink", "geomverse"), 0.02)):
        env = make("Geometry", tasks=public_tasks(*folder))
        for task in range(env.num_tasks):
            for error, score in ((0.9, 1), (1.1, 0)):
                env.reset(options={"task": task})
                answer = env.problem["label"] * (1 + error * tolerance)
                assert env.step(ToolCall("answer", {"answer": answer}))[1] == score
    env = make("Vision", tasks=public_tasks("sketchpad"))
    for task, (path, _) in enumerate(env.problem_source.items):
        env.reset(options={"task": task})
        assert "<img" not in env.instruction()
        assert env.step(ToolCall("answer", {"answer": json.loads(path.read_text())["answer"]}))[1] == 1
    assert env.num_tasks == 8
    assert mean_score(env, "shortcut") < 1


@pytest.mark.parametrize(
    ("name", "file", "fields", "cause"),
    [
        ("Parity", "example", {"code": "f(x) = open('canary', 'w')", "label": "odd"}, "code"),
        ("Convexity", "example", {"code": "x", "domain": "sometimes", "label": "convex"}, "domain"),
        ("Connectivity", "example", {"adjacency_matrix": "[[0, 1]]"}, "adjacency_matrix"),
        ("MaxFlow", "example", {"adjacency_matrix": [[0, 1], [0, 0]], "source_node": 0, "sink_node": 2}, "sink_node"),
        ("Chess", "example", {"fen": "8/8", "label": "White"}, "fen"),
        ("Geometry", "ex", {"problem_text": "?", "answer": "E", "precise_value": [1]}, "answer"),
        ("Vision", "request", {"query": "(a) x (b) y", "images": ["../../secret.png"], "answer": "(a)"}, "images"),
    ],
)
def test_a_malformed_task_names_the_file_and_the_field(tmp_path, name, file, fields, cause):
    (tmp_path / f"{file}.json").write_text(json.dumps(fields))
    with pytest.raises(TaskError, match=rf"{file}\.json: .*{cause}"):
        make(name, tasks=tmp_path).reset()


def test_a_conversation_with_snapshots_and_a_record_that_needs_no_sandbox(monkeypatch):
    chat = ChatWrapper(env := make("Connectivity"))
    chat.reset(seed=0)
    episode = Episode.begin(env)

    def say(text):
        [(action, reward, terminated, _, info)] = chat.play(chat.turns.read(text)).steps
        episode.add(action, reward, terminated, info)
        return chat.messages()[-1]

    assert env.code_runner.notebook._channel is None
    shown = say("Draw it.\n```python\nimport networkx as nx\ng = nx.Graph(np.array(adjacency_matrix))\nnx.draw(g)\n```")
    assert [block["type"] for block in shown["content"]] == ["text", "image", "text"]
    snapshot, twin = chat.snapshot(), copy.deepcopy(chat)
    chat.step("```python\ndel g\n```")
    chat.restore(snapshot)
    check = "```python\nnx.has_path(g, query_node_1, query_node_2)\n```"
    assert text_of(say(check)) == text_of(twin.step(check)[0][-1])
    assert "exactly one" in text_of(say(f"{check}\nANSWER: yes TERMINATE"))
    assert "cut off" in text_of(say("```python\nprint(1"))
    say(f"<think>ANSWER: no</think>**ANSWER:** {episode.steps[1].feedback.split()[-1]}. TERMINATE")
    assert (env.metrics["score"], env.metrics["solver_calls"], env.code_runner.notebook._channel) == (1, 1, None)

    monkeypatch.delattr(Notebook, "run")
    assert same(list(episode.frames())[-1], env.observe()["canvas"])


def test_geometry_constructs_and_then_solves():
    chat = ChatWrapper(env := make("Geometry"))
    chat.reset(seed=0)
    helpers = """
level = parallel_through((0, 3), ((0, 0), (2, 0)))
print(perpendicular_foot((0, 2), ((0, 0), (1, 1))), intersection(level, ((1, 0), (1, 1))))"""
    messages, *_, info = chat.step(f"```python\n{env.problem['code']}{helpers}\n```")
    assert info["feedback"] == "Output:\n(1.0, 1.0) (1.0, 3.0)"
    assert "construction" in text_of(messages[-1])
    assert "construction" in text_of(chat.step("```equations\nAB = ((\n```")[0][-1])
    assert "4.96466" in chat.step("```equations\na/sin(40°) = 7/sin(65)\n```")[4]["feedback"]
    messages, *_, info = chat.step("```equations\nE = 8*sin(30)  # height\n2x + E^2 = 100\n```")
    assert "{'E': 4.0, 'x': 42.0}" in info["feedback"]
    assert "Phase: equations" in text_of(messages[-1])
    assert "phase is over" in chat.step("```python\n1\n```")[4]["feedback"]
