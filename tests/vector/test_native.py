import contextlib
import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from helpers import ENV_IDS, NATIVE_IDS, run_python, same

from sketchenv import batched
from sketchenv.tools import InvalidCall
from sketchenv.vector.native import NativeVectorEnv


def brightness(observation, terms):
    return int(observation["canvas"].sum()) / 1e6 + terms["ink"]


def brightnesses(observations, terms):
    return observations["canvas"].sum((1, 2, 3)) / 1e6 + observations["progress"][:, 0] * terms["l1"]


VARIANTS = [(env_id, {}) for env_id in NATIVE_IDS]
VARIANTS += [
    ("VisuoThink-Navigation-v0", {"actions": "stroke", "preset": "paper", "level": 1, "shaping": "closeness"}),
    ("VisuoThink-Tiling-v0", {"actions": "stroke", "preset": "paper", "reward": "covered"}),
    ("VisuoThink-Tiling-v0", {"split": "test", "reward": {"covered": 1, "refusals": -0.1}, "reward_at": "end"}),
    ("Easel-SimpleMaze-v1", {"size": 131, "reward": {"score": 2, "steps": -0.01}, "shaping": "refusals"}),
    ("Easel-Programmatic-v0", {"reward": {"mse": -1, brightness: 3}, "shaping": batched(brightnesses), "gamma": 0.5}),
]


def pair(env_id, mode, **options):
    if "Handwriting" in env_id:
        pytest.importorskip("rapidocr")
    native = gym.make_vec(env_id, 5, num_threads=3, autoreset_mode=mode, feedback=True, **options)
    sync = gym.make_vec(env_id, 5, "sync", vector_kwargs={"autoreset_mode": mode}, **options)
    assert isinstance(native, NativeVectorEnv)
    return native, sync


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    ("env_id", "options"), VARIANTS, ids=lambda value: value if isinstance(value, str) else " ".join(value)
)
def test_equal_to_sync_vector_env(env_id, options, mode, monkeypatch):
    native, sync = pair(env_id, mode, budget=3, render_mode="rgb_array", **options)
    monkeypatch.setattr(native.episodes.env, "pixels_per_thread", 1)
    assert (native.observation_space, native.action_space) == (sync.observation_space, sync.action_space)
    assert native.metadata["autoreset_mode"] is mode
    results = [(native.reset(seed=[3, 1, 4, 1, 5]), sync.reset(seed=[3, 1, 4, 1, 5]))]
    sync.action_space.seed(0)
    for step in range(14):
        actions = sync.action_space.sample()
        results.append((native.step(actions), sync.step(actions)))
        mask = results[-1][0][2] & (mode is AutoresetMode.DISABLED)
        mask[1] |= step in (0, 6)  # puts the envs out of step with each other
        if mask.any():
            options = {"reset_mask": mask}
            results.append((native.reset(options=options), sync.reset(options=dict(options))))
            assert "reset_mask" in options
    for ours, theirs in results:  # compared last, to catch a buffer that was reused
        assert same(ours, theirs)
    assert same(native.render(), sync.render())
    assert results[-1][0][0] in native.observation_space


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    ("env_id", "options"), VARIANTS[3:], ids=lambda value: value if isinstance(value, str) else " ".join(value)
)
def test_views_show_what_copies_do(env_id, options, mode):
    if "Handwriting" in env_id:
        pytest.importorskip("rapidocr")
    views, copies = (
        gym.make_vec(env_id, 3, autoreset_mode=mode, budget=3, copy=copies, **options) for copies in (False, True)
    )
    first = views.reset(seed=0)
    assert same(first, copies.reset(seed=0))
    infos = []
    copies.action_space.seed(0)
    for step, actions in enumerate(copies.action_space.sample() for _ in range(8)):
        ours, theirs = views.step(actions), copies.step(actions)
        assert same(ours, theirs)
        infos.append((ours[4], theirs[4]))
        mask = ours[2] & (mode is AutoresetMode.DISABLED)
        mask[1] |= step == 3
        if mask.any():
            assert same(*(envs.reset(options={"reset_mask": mask}) for envs in (views, copies)))
    assert all(same(*both) for both in infos)  # a `final_obs` lasts
    assert same(views.get_attr("problem"), copies.get_attr("problem"))
    assert np.shares_memory(first[0]["canvas"], ours[0]["canvas"])
    with pytest.raises(ValueError, match="read-only"):
        ours[0]["canvas"][:] = 0


def test_a_question_batch_can_reuse_its_observations():
    envs = gym.make_vec("Sketchpad-Parity-v1", 2, copy=False)
    assert envs.reset(seed=0)[0]["canvas"] is envs.step(np.array([0, 1]))[0]["canvas"]
    assert "copy" not in envs.get_attr("spec")[0].kwargs


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
@pytest.mark.parametrize("env_id", [env_id for env_id in NATIVE_IDS if "Natural" not in env_id][3:])
def test_equal_to_sync_when_experts_score_and_finish_early(env_id, mode):
    """Random actions hardly ever thread a maze, write a word or end before the budget."""
    native, sync = pair(env_id, mode, budget=30 if "Trace" in env_id else 20, size=128, shaping="score")
    assert same(native.reset(seed=0), sync.reset(seed=0))
    actions, best = sync.action_space.sample(), 0
    for _ in range(45):
        for index in range(5):
            with native.single(index) as env, contextlib.suppress(InvalidCall, gym.error.ResetNeeded):
                actions[index] = env.to_action(env.expert())  # where it would submit, its last stroke repeats
        ours = native.step(actions)
        assert same(ours, sync.step(actions))
        best = max(best, ours[4].get("final_info", ours[4])["score"].max())
    assert best > 0.5


@pytest.mark.parametrize("options", [{}, {"preset": "paper"}], ids=str)
@pytest.mark.parametrize("env_id", ["VisuoThink-Navigation-v0", "VisuoThink-Tiling-v0"])
def test_a_long_run_deals_the_same_grids_and_masks(env_id, options):
    """Past the end of a queue of tasks, and at a level where training often meets a test task and deals again."""
    native, sync = pair(env_id, AutoresetMode.SAME_STEP, budget=1, size=40, level=1, **options)
    native.reset(seed=0), sync.reset(seed=0)
    for step, actions in enumerate(sync.action_space.sample() for _ in range(150)):
        assert same(native.step(actions), sync.step(actions))
        assert same(native.action_masks(), np.stack(sync.call("action_masks")))
        if step == 100:
            assert same(*([each.random_state for each in envs.call("snapshot")] for envs in (native, sync)))


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
@pytest.mark.parametrize("split", ["train", "test"])
@pytest.mark.parametrize(
    ("env_id", "levels"),
    [
        ("Easel-Programmatic-v0", [1, 2, 4]),
        ("Easel-CircleOutline-v0", [1, 2, 4]),
        ("Easel-Handwriting-v1", [1, 2]),
        ("Easel-SimpleMaze-v1", [1, 2, 4]),
        ("VisuoThink-Navigation-v0", [1, 6, 9]),
        ("VisuoThink-Tiling-v0", [0, 2, 7]),
    ],
)
def test_equal_to_sync_while_levels_mix_and_change(env_id, levels, split, mode):
    native, sync = pair(env_id, mode, level=levels, split=split)
    assert same(native.reset(seed=0), sync.reset(seed=0))
    changes, seen = {30: levels[0], 55: [levels[1], levels, levels[0], levels[-1], levels[:2]]}, set()
    sync.action_space.seed(0)
    for step in range(140 if "Maze" in env_id else 90):
        if step in changes:
            for envs in (native, sync):
                envs.set_attr("level", changes[step])
            assert native.get_attr("level") == sync.get_attr("level")
        actions = sync.action_space.sample()
        result = native.step(actions)
        assert same(result, sync.step(actions))
        seen |= set(result[4]["level"].tolist())
    assert seen == set(levels)
    assert same(native.get_attr("problem"), sync.get_attr("problem"))


def test_a_level_that_does_not_fit_changes_no_env_of_a_batch():
    envs = gym.make_vec("VisuoThink-Navigation-v0", 3)
    with pytest.raises(ValueError, match="side=13"):
        envs.set_attr("level", [1, 2, 6])
    with pytest.raises(ValueError, match="2 levels for 3 envs"):
        envs.set_attr("level", [1, 2])
    assert envs.get_attr("level") == (3, 3, 3)
    assert envs.reset(options={"level": 1})[1]["level"].tolist() == [1, 1, 1]


def test_no_step_begins_more_than_its_share_of_tasks(monkeypatch):
    envs, begun = gym.make_vec("Easel-Programmatic-v0", 12, budget=6, autoreset_mode="SameStep"), []
    envs.reset(seed=0)
    generate = envs.episodes.env.generate_at
    monkeypatch.setattr(envs.episodes.env, "generate_at", lambda *task: begun.append(task) or generate(*task))
    for step in range(1, 19):
        envs.step(envs.action_space.sample())
        assert len(begun) == 2 * step


def test_a_failing_judge_costs_the_batch_no_step(monkeypatch):
    native, sync = pair("Easel-Handwriting-v1", AutoresetMode.SAME_STEP, budget=1, size=64)
    native.reset(seed=0), sync.reset(seed=0)
    with monkeypatch.context() as broken, pytest.raises(ZeroDivisionError):
        broken.setattr(type(native.episodes.env.judge), "verdict", lambda *_: 1 / 0)
        native.step(sync.action_space.sample())
    assert same(native.step(actions := sync.action_space.sample()), sync.step(actions))


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_question_batch_takes_an_autoreset_mode(mode):
    ours, other = (gym.make_vec("Sketchpad-Parity-v1", 2, autoreset_mode=m) for m in (mode.value, "NextStep"))
    sync = gym.make_vec("Sketchpad-Parity-v1", 2, "sync", {"autoreset_mode": mode})
    assert (ours.metadata["autoreset_mode"], other.metadata["autoreset_mode"]) == (mode, AutoresetMode.NEXT_STEP)
    assert same(ours.reset(seed=0), sync.reset(seed=0))
    assert same(ours.step(np.array([0, 1])), sync.step(np.array([0, 1])))


def test_odd_sizes_and_loose_actions(rng):
    native, sync = pair("Easel-Abstract-v0", AutoresetMode.NEXT_STEP, size=(19, 37))
    assert same(native.reset(seed=7), sync.reset(seed=7))
    for actions in (rng.normal(0.5, 1, (5, 13)), rng.random((13, 5)).T, rng.random((5, 13)).tolist()):
        assert same(native.step(actions), sync.step(np.array(actions)))


def test_a_bad_batch_changes_nothing():
    envs = gym.make_vec("Easel-Programmatic-v0", 2, budget=1, autoreset_mode="Disabled")
    good = np.full((2, 13), 0.5)
    with pytest.raises(gym.error.ResetNeeded):
        envs.step(good)
    envs.reset(seed=0)
    for bad, cause in ((good * [[1], [np.nan]], "NaN"), (good[:1], "shape")):
        with pytest.raises(ValueError, match=cause):
            envs.step(bad)
    assert envs.get_attr("steps") == (0, 0)
    envs.step(good)
    with pytest.raises(gym.error.ResetNeeded):
        envs.step(good)


def test_copies_and_snapshots_keep_the_state(rng):
    envs, actions = gym.make_vec("Easel-Programmatic-v0", 3), rng.random((3, 13))
    envs.reset(seed=0)
    copies, snapshots = [copy.deepcopy(envs), pickle.loads(pickle.dumps(envs)), envs], envs.call("snapshot")
    expected = envs.step(actions)
    for index, snapshot in enumerate(snapshots):
        with envs.single(index) as env:
            env.restore(snapshot)
    assert all(same(other.step(actions), expected) for other in copies)


def test_safe_after_a_fork_and_beside_torch():
    pytest.importorskip("torch")
    done = run_python("""
import os, signal, gymnasium as gym, numpy as np, torch
torch.set_num_threads(1)
envs, actions = gym.make_vec("sketchenv:Easel-Natural-v0", 16, num_threads=2), np.random.rand(16, 13)
envs.reset(seed=0)
envs.step(actions)
child = os.fork()
signal.alarm(60)
os.write(1, f"{envs.step(actions[::-1])[1].sum()} {torch.get_num_threads()}\\n".encode())
os.waitpid(child, 0) if child else os._exit(0)
""")
    first, second = done.stdout.splitlines()
    assert first == second
    assert first.endswith(" 1")


def test_a_batch_goes_on_after_an_unreadable_file(tmp_path):
    (tmp_path / "empty.png").touch()
    references = [*np.zeros((9, 16, 16, 3), np.uint8), tmp_path]
    envs = gym.make_vec("Easel-Natural-v0", 2, budget=1, size=16, references=references, autoreset_mode="SameStep")
    envs.reset(seed=0, options={"task": 0})
    failures = 0
    for _ in range(30):
        try:
            envs.step(np.zeros((2, 13)))
        except ValueError:
            failures += 1
    assert 0 < failures < 15


@pytest.mark.parametrize("env_id", ENV_IDS)
@pytest.mark.parametrize("mode", [None, "sync"])
def test_setting_an_option_raises_and_changes_nothing(env_id, mode):
    envs = gym.make_vec(env_id, 2, mode)
    options = {
        "Natural": ["references"],
        "Navigation": ["side"],
        "Tiling": ["board"],
        "Maze": ["cells"],
    }
    for name in ("reward", "size", "budget", "split", "action_space", *options.get(env_id.split("-")[1], ())):
        with pytest.raises(AttributeError, match=name):
            envs.set_attr(name, 6)
    with pytest.raises(AttributeError, match="gamma"):
        envs.get_attr("gamma")
    assert same(envs.reset(seed=0), gym.make_vec(env_id, 2, mode).reset(seed=0))


def test_all_that_a_lent_env_does_is_kept():
    envs = gym.make_vec("VisuoThink-Navigation-v0", 2, split="test")
    envs.reset(seed=3, options={"task": 0})
    assert envs.np_random_seed == (3, 4)
    for _ in range(3):
        envs.step(envs.action_masks().argmin(1))
    with envs.single(0) as env:  # the same task and the same number of steps, but now solved
        env.reset(options={"task": 0})
        while env.running:
            env.step(env.expert())
            assert envs.get_attr("steps") == (env.steps, 3)
        with pytest.raises(RuntimeError, match="end that block"):
            envs.step(np.zeros(2, int))
    assert (envs.get_attr("running"), envs.get_attr("refusals")) == ((False, True), (0, 3))
    assert envs.step(envs.action_masks().argmin(1))[1].tolist() == [0, 0]


def test_a_bad_task_in_a_list_resets_no_env():
    envs = gym.make_vec("Easel-Natural-v0", 3, size=16, split="test")
    envs.reset(options={"task": [5, 6, 7]})
    with pytest.raises(ValueError, match="40"):
        envs.reset(options={"task": [1, 2, 40]})
    assert envs.get_attr("task") == (5, 6, 7)
