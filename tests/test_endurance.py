"""Long runs, malformed input and a full disk. SKETCHENV_ENDURANCE=1 runs the first at its whole length."""

import errno
import json
import os
import random
import shutil
import subprocess
import sys

import gymnasium as gym
import pytest
from helpers import ENV_IDS, TESTS, actions_for, cli, folder_bytes, run_python

from sketchenv.core.task_files import TaskError
from sketchenv.wrappers import ChatWrapper

ODD_VALUES = [
    None,
    True,
    -1,
    1e308,
    float("nan"),
    10**30,
    "",
    "x",
    "[[",
    "\ud800",
    "\0",
    [],
    [[]],
    [None],
    {},
    {"a": 1},
]
SCRAPS = [*"{}[]()\"':,\\\n-.0", "```", "<think>", "</think>", "null", "NaN", "1e999", "ANSWER:", "\ud800", "\0", "é"]
MATRIX = "[[0, 1, 0], [1, 0, 1], [0, 1, 0]]"
TASK_FILES = {
    "VisuoThink-Navigation-v0": ("solution", {"initial_map": [["🏠", "⬜", "🏢"]], "start_pos": [0, 0]}),
    "Sketchpad-Parity-v1": ("example", {"code": "f(x) = x**3/(2 + x**2)", "domain": None, "label": "odd"}),
    "Sketchpad-Convexity-v1": ("example", {"code": "f(x) = log(x) - x", "domain": "x > 0", "label": "concave"}),
    "Sketchpad-Connectivity-v0": (
        "example",
        {"adjacency_matrix": MATRIX, "query_node_1": 0, "query_node_2": 2, "label": True},
    ),
    "Sketchpad-MaxFlow-v1": ("example", {"adjacency_matrix": MATRIX, "source_node": 0, "sink_node": 2, "label": 1}),
    "Sketchpad-Isomorphism-v1": (
        "example",
        {"adjacency_matrix_G": MATRIX, "adjacency_matrix_H": MATRIX, "label": True},
    ),
    "Sketchpad-Chess-v1": ("example", {"fen": "7k/7P/7K/8/8/8/8/8 b - - 2 73", "label": "Draw"}),
    "Sketchpad-Geometry-v1": ("ex", {"problem_text": "Find x.", "code": "", "answer": "B", "precise_value": [1, 2]}),
    "Sketchpad-Vision-v1": ("request", {"query": "<img src=a> (a) x (b) y", "images": ["a/0.png"], "answer": "(a)"}),
}


def mangled(text, rng):
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice(["", *SCRAPS]) + text[at + rng.choice([0, 0, 1, 5, 1000]) :]
    return text


def with_an_odd_value(fields, rng):
    name = rng.choice(list(fields))
    return {
        **fields,
        name: mangled(fields[name], rng)
        if isinstance(fields[name], str) and rng.random() < 0.6
        else rng.choice(ODD_VALUES),
    }


def test_memory_is_flat_over_many_steps():
    steps = 1_000_000 if os.environ.get("SKETCHENV_ENDURANCE") else 100_000
    code = f"""
import gymnasium as gym, helpers, resource
env = gym.make("Easel-Natural-v0", budget=16)
actions = helpers.actions_for(env, 16)
for episode in range({steps} // 16):
    env.reset(), helpers.play(env, actions)
    if episode in (2000, {steps} // 16 - 1):
        print(int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize())"""
    warm, last = map(int, run_python(code).stdout.split())
    print(warm, last)
    assert last - warm < 2e6


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_malformed_replies_cost_a_step_and_never_raise(env_id):
    chat, rng = ChatWrapper(env := gym.make(env_id, budget=1000), history=0), random.Random(0)
    chat.reset(seed=0)
    start, call, refused = chat.snapshot(), env.expert(effort=0.05), 0
    for _ in range(530):
        odd = json.dumps(with_an_odd_value({"tool": call.tool, **call.arguments}, rng))
        orders = chat.turns.read(rng.choice([odd, mangled(str(call), rng), mangled(env.dialogue.write(call), rng)]))
        if orders.actions[0].tool != "python":
            refused += chat.play(orders).info["invalid"]
            assert json.dumps(str(chat.latest()), ensure_ascii=False).encode()
            chat.restore(start)
    assert refused > 100


@pytest.mark.parametrize("env_id", TASK_FILES)
def test_malformed_task_files_are_played_or_named(tmp_path, env_id):
    (name, fields), rng, refused = TASK_FILES[env_id], random.Random(0), 0
    shutil.copy(next(TESTS.glob("stored/dataset-v1/**/0.png")), tmp_path)
    for _ in range(1120):
        text = json.dumps(with_an_odd_value(fields, rng)) if rng.random() < 0.7 else mangled(json.dumps(fields), rng)
        (tmp_path / f"{name}.json").write_text(text, errors="replace")
        try:
            env = gym.make(env_id, tasks=tmp_path, size=32, budget=1)
            ChatWrapper(env).reset()
        except TaskError as error:
            refused += f"{name}.json" in str(error)
        else:
            assert env.step(actions_for(env, 1)[0] if "Geometry" in env_id else 0)[2]
    assert refused > 300


@pytest.mark.parametrize(
    "command",
    [
        "eval Easel-Programmatic-v0 --agent expert --agent-set effort=0.05 --limit 15",
        "dataset --count 3 --effort 0.02 --set size=32",
    ],
)
def test_a_full_disk_gives_a_clear_error_and_a_clean_resume(tmp_path, command):
    isolated = ["unshare", "--mount", "--map-root-user"]
    if not os.environ.get("CI") and not (
        shutil.which("unshare") and subprocess.run([*isolated, "true"]).returncode == 0
    ):
        pytest.skip("needs a mount namespace")
    run = f"{sys.executable} -m sketchenv {command} --out small/out"
    script = f"""mkdir small && mount -t tmpfs -o size=100k tmpfs small
    {run} 2>first.log; echo $? >status; mount -o remount,size=20m small && {run} && cp -r small/out resumed"""
    subprocess.run([*isolated, "sh", "-c", script], cwd=tmp_path, check=True)
    log = (tmp_path / "first.log").read_text()
    assert (tmp_path / "status").read_text() == "1\n"
    assert os.strerror(errno.ENOSPC) in log
    assert "Traceback" not in log

    cli(*command.split(), "--out", tmp_path / "straight")
    resumed, straight = (folder_bytes(tmp_path / name) for name in ("resumed", "straight"))
    if command.startswith("eval"):  # records hold timings
        resumed, straight = (
            json.loads((tmp_path / n / "summary.json").read_text())["all"]["figures"] for n in ("resumed", "straight")
        )
    assert resumed == straight
