"""The batch on a device, held to the array batch."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from sketchenv import batched
from sketchenv.envs import SUITES
from sketchenv.wrappers import VectorCurriculum, VectorMultiStroke, VectorRecordEpisodes, VectorStackedObservation

NATURAL = "Easel-Natural-v0"
MODES = ["NextStep", "SameStep", "Disabled"]


def pair(env_id, device, count=3, bank_size=24, **options):
    options = {"size": (24, 32), **options}
    return gym.make_vec(env_id, count, device=device, bank_size=bank_size, **options), gym.make_vec(
        env_id, count, **options
    )


def assert_close(ours, expected):
    if isinstance(expected, tuple):
        for part in zip(ours, expected, strict=True):
            assert_close(*part)
    elif isinstance(expected, dict):
        assert ours.keys() - {"final_obs", "_final_obs", "final_info", "_final_info"} <= expected.keys()
        for key in expected.keys() - {"final_obs"}:
            assert_close(ours[key], expected[key])
        for index in np.flatnonzero(expected.get("_final_obs", ())):
            last = ours["final_obs"]
            last = {key: each[index] for key, each in last.items()} if isinstance(last, dict) else last[index]
            assert_close(last, expected["final_obs"][index])
    elif expected.dtype.kind == "f":
        assert ours.cpu().numpy() == pytest.approx(expected, abs=1e-4)
    else:
        found = ours.cpu().numpy()
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        assert (found != expected).mean() <= (2e-3 if expected.dtype == np.uint8 else 0)  # rounding ties


def play_both(ours, expected, rng, steps):
    for _ in range(steps):
        actions = rng.uniform(-0.1, 1.1, expected.action_space.shape).astype(np.float32)
        results = expected.step(actions)
        assert_close(ours.step(torch.tensor(actions, device=ours.unwrapped.device)), results)
        if expected.metadata["autoreset_mode"].value == "Disabled" and results[2].any():
            options = {"reset_mask": results[2]}
            assert_close(ours.reset(options=options), expected.reset(options=options))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("env_id", "split"), [*zip(SUITES["easel"], ["test", "train", "test", "train"], strict=True)])
def test_it_plays_the_array_batchs_episodes_at_every_level(rng, device, env_id, split, mode):
    ours, expected = pair(env_id, device, level="all", split=split, autoreset_mode=mode)
    assert_close(ours.reset(seed=5), expected.reset(seed=5))
    play_both(ours, expected, rng, 34)
    assert ours.observation_space == expected.observation_space
    assert ours.metadata == expected.metadata


def redness(observations, terms):
    return observations["canvas"][..., 0].float().mean((1, 2)) / 255 + terms["mse"]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("reward_at", ["step", "end"])
def test_it_pays_the_same_rewards(rng, device, mode, reward_at):
    function = batched(redness, device=device)
    reward = {"ssim": 2, "ink": -0.1, "steps": -0.01, function: 0.5}
    options = {"reward": reward, "reward_at": reward_at, "shaping": {"l1": -1, function: 1}, "gamma": 0.9}
    ours, expected = pair(NATURAL, device, budget=3, autoreset_mode=mode, **options)
    assert_close(ours.reset(seed=0), expected.reset(seed=0))
    play_both(ours, expected, rng, 8)


def test_it_follows_resets_and_changes_of_level(rng, device):
    ours, expected = pair(NATURAL, device, budget=2)
    picture, some = rng.integers(0, 256, (24, 32, 3), np.uint8), np.array([True, False, True])
    for arguments in [
        {"seed": [7, 1, 7]},
        {},
        {"options": {"task": 12345}},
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


def tasks_dealt(envs, episodes):
    actions = torch.zeros(envs.action_space.shape)
    infos = [envs.step(actions)[4] for _ in range(episodes)]
    return [torch.stack([each[key] for each in infos], 1).tolist() for key in ("task", "level")]


def test_a_spent_bank_is_shared_among_envs_of_one_level_until_it_is_refreshed():
    envs = gym.make_vec(NATURAL, 3, device="cpu", bank_size=6, size=16, budget=1, autoreset_mode="SameStep")
    envs.set_attr("level", [1, 2, 1])
    envs.reset(seed=0)
    tasks, levels = tasks_dealt(envs, 9)
    assert [set(each) for each in levels] == [{1}, {2}, {1}]
    assert [len(set(each)) for each in tasks] == [4, 2, 4]
    envs.refresh_bank()
    assert not set(np.ravel(tasks)) & set(np.ravel(tasks_dealt(envs, 4)[0]))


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
    with Operations() as operations:
        results = VectorStackedObservation(envs, 5).step(actions)
    assert {each.device.type for each in torch.utils._pytree.tree_leaves(results)} == {"meta"}
    assert not operations.names & {"lift_fresh", "_local_scalar_dense", "nonzero"}


@pytest.mark.parametrize("mode", MODES[:2])
def test_a_whole_step_traces_as_one_graph(rng, mode):
    graphs = []
    reward = {"score": 1, batched(redness, device="cpu"): 1}
    ours, expected = pair(NATURAL, "cpu", size=16, budget=2, reward=reward, autoreset_mode=mode)
    ours.step = torch.compile(ours.step, fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph.forward)
    ours.reset(seed=0), expected.reset(seed=0)
    play_both(ours, expected, rng, 5)
    assert len(graphs) == 1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_step_on_a_gpu_never_synchronises():
    envs, actions = gym.make_vec(NATURAL, 8, device="cuda", budget=2), torch.rand(8, 13, device="cuda")
    envs.reset(seed=0), envs.step(actions)
    torch.cuda.set_sync_debug_mode("error")
    try:
        results = [envs.step(actions) for _ in range(4)]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert [bool(result[2].all()) for result in results] == [True, False, False, True]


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


def test_a_nan_costs_a_step_and_an_ended_env_stands_still():
    envs = gym.make_vec(NATURAL, 2, device="cpu", bank_size=2, size=16, budget=1, autoreset_mode="Disabled")
    envs.reset(seed=0)
    actions = torch.full((2, 13), 0.5)
    actions[0, 3] = torch.nan
    first, rewards, terminated, _, infos = envs.step(actions)
    assert (infos["invalid"].tolist(), terminated.tolist()) == ([True, False], [True, True])
    assert (bool((first["canvas"][0] == 255).all()), rewards[0]) == (True, 0)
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
    ours.reset(seed=0), expected.reset(seed=0)
    with pytest.raises(ValueError, match="must have shape"):
        ours.step(torch.rand(13))
    for options in ({"level": 9}, {"level": 1, "task": -4}, {"reference": "no such file.png"}):
        with pytest.raises(ValueError, match=r"level|task|cannot read"):
            ours.reset(seed=1, options=options)
    play_both(ours, expected, rng, 4)
