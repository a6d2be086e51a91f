"""The batch on a device, held to the array batch."""

import copy
import multiprocessing
import os
import pickle
import signal
from concurrent.futures import BrokenExecutor

import gymnasium as gym
import numpy as np
import pytest
import torch
from PIL import Image
from tensor_batches import MODES, NATURAL, assert_close, pair, play_both, redness
from torch.utils._python_dispatch import TorchDispatchMode

from sketchenv import batched
from sketchenv.envs import SUITES
from sketchenv.wrappers import VectorCurriculum, VectorMultiStroke, VectorRecordEpisodes, VectorStackedObservation


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("env_id", "split"), [*zip(SUITES["easel"], ["test", "train", "test", "train"], strict=True)])
def test_it_plays_the_array_batchs_episodes_at_every_level(rng, device, env_id, split, mode):
    ours, expected = pair(env_id, device, level="all", split=split, autoreset_mode=mode)
    assert_close(ours.reset(seed=5), expected.reset(seed=5))
    play_both(ours, expected, rng, 34)
    assert ours.observation_space == expected.observation_space
    assert ours.metadata == expected.metadata


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("reward_at", ["step", "end"])
def test_it_pays_and_previews_the_same_rewards(rng, monkeypatch, device, mode, reward_at):
    monkeypatch.setattr("sketchenv.vector.tensor.PIXELS_AT_ONCE", 2 * 3 * 24 * 32)
    function = batched(redness, device=device)
    reward = {"ssim": 2, "ink": -0.1, "steps": -0.01, function: 0.5}
    options = {"reward": reward, "reward_at": reward_at, "shaping": {"l1": -1, function: 1}, "gamma": 0.9}
    ours, expected = pair(NATURAL, device, budget=3, autoreset_mode=mode, **options)
    assert_close(ours.reset(seed=0), expected.reset(seed=0))
    play_both(ours, expected, rng, 8, previews=3)


def test_it_follows_resets_and_changes_of_level(rng, device):
    ours, expected = pair(NATURAL, device, budget=2)
    picture, some = rng.integers(0, 256, (24, 32, 3), np.uint8), np.array([True, False, True])
    for arguments in [
        {"seed": [7, 1, 7]},
        {},
        {"options": {"task": 12345}},
        {"options": {"task": [4, 0, 4], "reset_mask": some}},
        {"seed": 3, "options": {"reference": picture, "canvas": picture[::-1], "reset_mask": some}},
        {"options": {"level": 2, "reset_mask": some}},
    ]:
        assert_close(ours.reset(**arguments), expected.reset(**arguments))
        play_both(ours, expected, rng, 4)
    for levels in (1, [4, [1, 2], 3]):
        ours.set_attr("level", levels), expected.set_attr("level", levels)
        play_both(ours, expected, rng, 7)
        assert ours.get_attr("level") == expected.get_attr("level")


@pytest.mark.parametrize("dtype", [torch.float16, torch.float64])
def test_torchs_default_dtype_and_the_actions_form_change_nothing(rng, dtype):
    torch.set_default_dtype(dtype)
    try:
        ours, expected = pair(NATURAL, "cpu", shaping="l1")
        assert_close(ours.reset(options={"task": torch.tensor(5)}), expected.reset(options={"task": 5}))
        actions = rng.random((3, 13), np.float32)[::-1]
        results = ours.step(actions)
    finally:
        torch.set_default_dtype(torch.float32)
    assert_close(results, expected.step(actions))
    assert results[1].dtype == torch.float32


def test_wrappers_take_it_or_refuse_it(rng, device, tmp_path):
    def wrapped(envs):
        return VectorCurriculum(VectorStackedObservation(envs, 7, difference=True), 0, 2)

    ours, expected = map(wrapped, pair(NATURAL, device, budget=3, autoreset_mode="SameStep"))
    assert_close(ours.reset(seed=0), expected.reset(seed=0))
    play_both(ours, expected, rng, 9)
    assert ours.ladder.level == expected.ladder.level == 3
    with pytest.raises(ValueError, match="no single envs"):
        VectorRecordEpisodes(ours.unwrapped, tmp_path)
    with pytest.raises(TypeError, match="without device"):
        VectorMultiStroke(ours.unwrapped, 2)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("bank_size", "budget"), [(1, 1), (1, 3), (15, 1), (12, 2)])
def test_the_smallest_bank_never_runs_out(rng, device, mode, bank_size, budget):
    ours, expected = pair(NATURAL, device, bank_size=bank_size, size=16, budget=budget, autoreset_mode=mode)
    assert_close(ours.reset(seed=1), expected.reset(seed=1))
    play_both(ours, expected, rng, 11)
    options = {"reset_mask": np.array([False, True, False])}
    for _ in range(7):
        assert_close(ours.reset(options=options), expected.reset(options=options))
    play_both(ours, expected, rng, 11)


def test_workers_generate_the_same_tasks_and_end_with_the_batch(rng, monkeypatch, device):
    monkeypatch.setattr("sketchenv.envs.easel.device.supply.ENVS_PER_WORKER", 1)
    monkeypatch.setattr("sketchenv.envs.easel.device.supply.available_cores", lambda: 2)
    others = set(multiprocessing.active_children())
    ours, expected = pair("Easel-Spatial-v0", device, level=[1, 3], budget=2, autoreset_mode="SameStep")
    assert_close(ours.reset(seed=0), expected.reset(seed=0))
    play_both(ours, expected, rng, 9)
    [worker] = set(multiprocessing.active_children()) - others
    twin = pickle.loads(pickle.dumps(ours))
    ours.close()
    assert not worker.is_alive()
    play_both(twin, expected, rng, 7)
    twin.close()


def test_a_dead_worker_is_replaced_and_a_daemon_needs_none(monkeypatch):
    monkeypatch.setattr("sketchenv.envs.easel.device.supply.available_cores", lambda: 2)
    others, actions = set(multiprocessing.active_children()), torch.rand(16, 13)
    envs = gym.make_vec(NATURAL, 16, device="cpu", size=16, budget=1, bank_size=1)
    envs.reset(seed=0)
    [worker] = set(multiprocessing.active_children()) - others
    os.kill(worker.pid, signal.SIGKILL)
    with pytest.raises(BrokenExecutor):
        for _ in range(9):
            envs.step(actions)
    assert sum(envs.step(actions)[2].sum() for _ in range(8)) == 4 * 16
    envs.close()

    monkeypatch.setitem(multiprocessing.current_process()._config, "daemon", True)
    assert gym.make_vec(NATURAL, 16, device="cpu", size=16, bank_size=1).reset(seed=0)[1]["task"].all()


def test_recorded_steps_follow_a_change_of_level_and_plain_ones_go_on_from_them(rng, monkeypatch):
    ours, expected = pair(NATURAL, "cpu", bank_size=24, size=16, budget=1, autoreset_mode="SameStep")
    ours.reset(seed=0, options={"task": 3}), expected.reset(seed=0, options={"task": 3})
    for levels, is_recorded, steps in ((3, True, 8), (1, True, 3), (1, False, 20)):
        if levels != expected.get_attr("level")[0]:
            ours.set_attr("level", torch.tensor([levels] * 3)), expected.set_attr("level", levels)
        monkeypatch.setattr("sketchenv.vector.tensor.is_being_recorded", lambda _, answer=is_recorded: answer)
        play_both(ours, expected, rng, steps)


def test_a_reward_function_that_raises_spoils_no_later_reward(rng):
    failures = []

    def fragile(observations, terms):
        if failures and terms["steps"].max() == 2:
            raise failures.pop()
        return terms["ssim"]

    ours, expected = pair(NATURAL, "cpu", reward=batched(fragile, device="cpu"))
    ours.reset(seed=0), expected.reset(seed=0)
    play_both(ours, expected, rng, 1)
    actions = rng.random((3, 13))
    for envs in (ours, expected):
        failures.append(KeyError())
        with pytest.raises(KeyError):
            envs.step(actions)
    play_both(ours, expected, rng, 2, previews=1)


def test_a_picture_that_cannot_be_read_is_named_and_costs_no_step(rng, device, tmp_path):
    Image.new("RGB", (16, 16), "red").save(tmp_path / "red.png")
    envs = gym.make_vec(NATURAL, 2, device=device, bank_size=4, size=16, budget=2, references=tmp_path, level=2)
    envs.reset(seed=0)
    sound, actions = (tmp_path / "red.png").read_bytes(), torch.rand(2, 13)
    (tmp_path / "red.png").write_bytes(b"damaged")
    with pytest.raises(ValueError, match=r"red\.png"):
        for _ in range(9):
            progress = envs.step(actions)[0]["progress"]
    assert torch.equal(envs._observe(envs.state, envs.standing)["progress"], progress)
    (tmp_path / "red.png").write_bytes(sound)
    assert sum(envs.step(actions)[2].sum() for _ in range(9)) == 6


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        self.names.add(function.__name__.partition(".")[0])
        return function(*arguments, **(keywords or {}))


@pytest.mark.parametrize("mode", MODES)
def test_a_step_reads_no_value_and_takes_nothing_from_the_host(mode):
    """Tensors on the meta device have no values, and do not mix with the CPU's."""
    options = {"reward": {"score": 1, batched(redness, device="meta"): 1}, "shaping": "l1", "autoreset_mode": mode}
    envs = gym.make_vec(NATURAL, 4096, device="meta", size=16, level="all", **options)
    envs._all_have_begun, actions = True, torch.empty(4096, 13, device="meta")
    envs.bank.before_step = lambda: None  # which uploads tasks
    with Operations() as operations:
        results = VectorStackedObservation(envs, 5).step(actions), envs.preview(actions[:, None])
    assert {each.device.type for each in torch.utils._pytree.tree_leaves(results)} == {"meta"}
    assert not operations.names & {"lift_fresh", "_local_scalar_dense", "nonzero"}


@pytest.mark.parametrize("mode", MODES[:2])
def test_a_whole_step_traces_as_one_graph(rng, mode):
    graphs = []
    reward = {"score": 1, batched(redness, device="cpu"): 1}
    ours, expected = pair(NATURAL, "cpu", bank_size=12, size=16, budget=2, reward=reward, autoreset_mode=mode)
    ours.step = torch.compile(ours.step, fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph.forward)
    ours.reset(seed=0), expected.reset(seed=0), ours.refresh_bank()
    play_both(ours, expected, rng, 5)
    assert len(graphs) == 1


@pytest.mark.parametrize("mode", MODES[:2])
def test_results_are_the_callers_own_and_copies_play_on(rng, mode):
    def scribble(observations, terms):
        observations["canvas"].zero_(), terms["ssim"].zero_()
        return terms["score"]

    def spoil(results):
        for tensor in torch.utils._pytree.tree_leaves(results):
            tensor.zero_()

    with torch.inference_mode():
        ours = pair(NATURAL, "cpu", budget=2, autoreset_mode=mode, reward=batched(scribble, device="cpu"))[0]
        spoil(ours.reset(seed=0))
    plain, expected = pair(NATURAL, "cpu", budget=2, autoreset_mode=mode)
    kept = plain.reset(seed=0)
    first = expected.reset(seed=0)
    for actions in torch.tensor(rng.random((4, 3, 13)), requires_grad=True):
        results, wanted = ours.step(actions), expected.step(actions.detach().numpy())
        assert_close(results[:4], wanted[:4])
        spoil(results), plain.step(actions)
    assert_close(kept, first)
    for other in (copy.deepcopy(plain), pickle.loads(pickle.dumps(plain))):
        play_both(other, copy.deepcopy(expected), rng, 3)


@pytest.mark.parametrize("compile", [False, True])
def test_a_nan_costs_a_step_and_an_ended_env_stands_still(kernel_device, compile):
    options = {"size": 16, "budget": 1, "autoreset_mode": "Disabled", "reward": {"score": 1, "refusals": -1}}
    envs = gym.make_vec(NATURAL, 2, device=kernel_device, compile=compile, bank_size=2, **options)
    envs.reset(seed=0)
    actions = torch.full((2, 13), 0.5)
    actions[0, 3] = torch.nan
    previewed = envs.preview(actions[:, None])[0][:, 0]
    first, rewards, terminated, _, infos = envs.step(actions)
    torch.testing.assert_close(previewed, rewards)
    assert (infos["invalid"].tolist(), terminated.tolist()) == ([True, False], [True, True])
    assert (bool((first["canvas"][0] == 255).all()), rewards[0]) == (True, -1)
    again, rewards, terminated, _, _ = envs.step(torch.rand(2, 13))
    assert torch.equal(again["canvas"], first["canvas"])
    assert not (rewards.any() or terminated.any())


@pytest.mark.parametrize(
    ("env_id", "options", "message"),
    [
        ("VisuoThink-Navigation-v0", {}, "only the painting envs"),
        (NATURAL, {"device": "gpu"}, "a torch device"),
        (NATURAL, {"reward": redness}, "cannot wait for the reward function"),
        (NATURAL, {"shaping": batched(redness)}, "cannot wait for the reward function"),
        (NATURAL, {"num_threads": 2}, "means nothing"),
        (NATURAL, {"bank_size": 0}, "bank_size"),
        (NATURAL, {"device": None, "bank_size": 8}, "needs a device"),
    ],
)
def test_bad_options_are_refused(env_id, options, message):
    with pytest.raises(ValueError, match=message):
        gym.make_vec(env_id, 2, **{"device": "cpu", **options})


def test_bad_calls_change_nothing(rng):
    ours, expected = pair(NATURAL, "cpu", budget=2)
    with pytest.raises(gym.error.ResetNeeded):
        ours.step(torch.rand(3, 13))
    with pytest.raises(gym.error.Error, match="Seed"):
        ours.reset(seed=[1, -1, 2])
    ours.reset()
    ours.reset(seed=0), expected.reset(seed=0)
    with pytest.raises(ValueError, match="must have shape"):
        ours.step(torch.rand(13))
    for options in ({"level": 9}, {"level": 1, "task": -4}, {"reference": "no such file.png"}):
        with pytest.raises(ValueError, match=r"level|task|cannot read"):
            ours.reset(seed=1, options=options)
    play_both(ours, expected, rng, 4)
