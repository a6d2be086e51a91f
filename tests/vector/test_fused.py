"""The fused kernels, held to the native batch. Without a GPU they run in Triton's interpreter, on less."""

import sys

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import run_python
from tensor_batches import MODES, NATURAL, assert_close, awkward_strokes, pair, play_both, redness

from sketchenv import batched
from sketchenv.canvas.score import start_painting
from sketchenv.envs.easel.references import bundled


def assert_same_tallies(ours, expected):
    rows = expected.episodes.rows
    assert (ours._totals[:, :5].cpu().numpy() == expected.episodes.states.totals[rows]).all()
    assert ours.state.terms.cpu().numpy() == pytest.approx(expected.episodes.states.terms[rows], abs=1e-7)


def paint_awkwardly(rng, device, shape, count, steps):
    ours, expected = pair(NATURAL, device, count, compile=True, size=shape)
    ours.reset(seed=0), expected.reset(seed=0)
    flat = {"reference": rng.integers(253, 256, (*shape, 3), np.uint8), "reset_mask": np.arange(count) == 0}
    assert_close(ours.reset(options=flat), expected.reset(options=flat))
    strokes = rng.permutation(awkward_strokes(rng, count * steps)).reshape(steps, count, 13)
    strokes[1::2, :, 6:9:2] **= 4
    for actions in strokes:
        assert_close(ours.step(actions), expected.step(actions))
        assert_same_tallies(ours, expected)


@pytest.mark.parametrize("programs", [1, 2**16])
def test_pixels_and_tallies_are_the_native_ones_however_the_work_is_shared(rng, monkeypatch, kernel_device, programs):
    for name, value in {"PROGRAMS_FOR_STRIPS": programs, "PROGRAMS_FOR_BANDS": programs, "LEAST_BAND": 9}.items():
        monkeypatch.setattr(f"sketchenv.envs.easel.device.fused.{name}", value)
    paint_awkwardly(rng, kernel_device, (17, 31), 2, 3 if kernel_device == "cpu" else 100)


@pytest.mark.cuda(real=True)
@pytest.mark.parametrize(
    ("shape", "count"), [((16, 16), 512), ((128, 128), 1024), ((50, 83), 256), ((16, 2048), 8), ((1024, 700), 4)]
)
def test_they_are_so_at_every_size(rng, shape, count):
    paint_awkwardly(rng, "cuda", shape, count, 24)


@pytest.mark.parametrize("mode", MODES)
def test_episodes_rewards_and_previews_are_the_native_ones(rng, kernel_device, mode):
    reward = {"reward": {"ssim": 2, "ink": -0.1, "steps": -0.01}, "shaping": {"l1": -1}, "gamma": 0.9}
    reward["reward_at"] = "end" if mode == "NextStep" else "step"
    count, steps = (1, 5) if kernel_device == "cpu" else (40, 30)
    ours, expected = pair(NATURAL, kernel_device, count, 2, True, size=16, budget=2, autoreset_mode=mode, **reward)
    assert_close(ours.reset(seed=3), expected.reset(seed=3))
    play_both(ours, expected, rng, 3)
    play_both(ours, expected, rng, steps - 3, previews=2)


def test_a_reward_function_sees_each_previewed_canvas(rng, kernel_device):
    options = {"reward": batched(redness, device=kernel_device), "autoreset_mode": "SameStep"}
    ours, expected = pair(NATURAL, kernel_device, 1, 2, True, size=16, budget=1, **options)
    ours.reset(seed=0), expected.reset(seed=0)
    play_both(ours, expected, rng, 1, previews=2)


@pytest.mark.parametrize("source", ["bundled", "test", "holdout"])
def test_photographs_are_cropped_to_the_native_pixels(monkeypatch, kernel_device, source):
    own = {"references": [bundled("photos/test").load(index, (20 + 9 * index, 90)) for index in range(6)]}
    options = {"bundled": {}, "test": {"split": "test"}, "holdout": {**own, "holdout": 0.2}}[source]
    count, shape = (1, (17, 22)) if kernel_device == "cpu" else (512, (96, 131))
    ours, expected = pair(NATURAL, kernel_device, count, 2, True, size=shape, **options)
    monkeypatch.setattr("sketchenv.envs.easel.device.generating.generate", None)
    ours.reset(seed=0)
    for row in range(ours.bank.size):
        reference, terms, task, level, _ = (field[row].cpu().numpy() for field in (*ours.bank.starts, *ours.bank.facts))
        wanted = expected.env.generate_at(int(level), int(task))["reference"]
        assert (reference == wanted).all()
        assert terms == pytest.approx(start_painting(wanted, np.full_like(wanted, 255)).terms, abs=1e-12)


def test_a_snapshot_keeps_the_tallies(rng, kernel_device):
    ours, expected = pair(NATURAL, kernel_device, count=1, bank_size=2, compile=True, size=16, reward="ink")
    ours.reset(seed=0), expected.reset(seed=0)
    play_both(ours, expected, rng, 1)
    snapshots = ours.snapshot(), expected.snapshot()
    play_both(ours, expected, rng, 1)
    ours.restore(snapshots[0]), expected.restore(snapshots[1])
    play_both(ours, expected, rng, 1)


COMPILE_FOR_AN_H100 = """
import types, gymnasium as gym, torch, triton, sketchenv, simulated_gpu
from triton.backends.compiler import GPUTarget
from sketchenv.envs.easel.device.fused import FusedPaintingEnv

answers = {"get_current_device": 0, "get_current_stream": 0, "get_current_target": GPUTarget("cuda", 90, 32)}
triton.runtime.driver.set_active(types.SimpleNamespace(**{name: lambda *_, a=a: a for name, a in answers.items()}))
simulated_gpu.install()

def compile_only(self, kernel, grid, arguments, options, variant=None):
    assert all(each.is_cuda for each in simulated_gpu.tensors_in(arguments))
    compiled = kernel.warmup(*arguments, grid=grid, **options)
    assert compiled.asm["cubin"] and ".target sm_90" in compiled.asm["ptx"]
    assert compiled is self._compiled.setdefault((kernel, variant), compiled), "a launch would reuse the wrong code"
    print(compiled.name)

FusedPaintingEnv._launch = compile_only
for mode in ("SameStep", "NextStep"):
    envs = gym.make_vec("Easel-Natural-v0", 3, device="cuda", compile=True, autoreset_mode=mode, bank_size=6, budget=2)
    envs.reset(seed=0)
    torch.cuda.set_sync_debug_mode("error")
    for count, strokes in enumerate(torch.rand(16, 3, 13, device="cuda"), 1):  # at every alignment
        envs.step(strokes), envs.preview(strokes[:, None].expand(-1, count, -1))
    torch.cuda.set_sync_debug_mode("default")
"""


def test_every_kernel_compiles_for_an_h100_and_is_launched_as_it_was_compiled_without_a_wait(tmp_path):
    pytest.importorskip("triton")
    if torch.cuda.is_available():
        pytest.skip("the other tests run them")
    names = run_python(COMPILE_FOR_AN_H100, TRITON_INTERPRET="0", TRITON_CACHE_DIR=str(tmp_path)).stdout.split()
    assert set(names) == {"draw_and_recount", "finish_step", "resample", "write_terms"}


def test_a_machine_that_cannot_compile_is_told_what_to_do(monkeypatch, kernel_device):
    monkeypatch.setitem(sys.modules, "sketchenv.envs.easel.device.fused", None)
    with pytest.raises(ValueError, match=r"cannot be compiled here.*compile=False"):
        gym.make_vec(NATURAL, 2, device=kernel_device, compile=True)


@pytest.mark.cuda(real=True)
def test_a_gpu_without_a_c_compiler_is_told_so_and_can_use_plain_torch(tmp_path):
    make = "import gymnasium, sketchenv; gymnasium.make_vec('Easel-Natural-v0', 2, device='cuda', size=16).reset()"
    broken = {"CC": str(tmp_path / "no-compiler"), "TRITON_CACHE_DIR": str(tmp_path)}
    with pytest.raises(AssertionError, match=r"cannot be compiled here.*no-compiler"):
        run_python(make, **broken)
    run_python(make, SKETCHENV_FUSED="0", **broken)


@pytest.mark.cuda
@pytest.mark.parametrize("level", [1, 3])
def test_steps_previews_and_new_tasks_never_wait_for_the_gpu(level):
    envs, actions = (
        gym.make_vec(NATURAL, 8, device="cuda", budget=2, bank_size=16, level=level),
        torch.rand(8, 13).cuda(),
    )
    envs.reset(seed=0)
    torch.cuda.set_sync_debug_mode("error")
    try:
        results = [(envs.preview(actions[:, None]), envs.step(actions))[1] for _ in range(14)]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert len(torch.stack([result[4]["task"] for result in results]).unique()) == 5 * 8


@pytest.mark.cuda
def test_a_cuda_graph_replays_a_step_and_a_refresh_keeps_its_tasks_new(rng):
    ours, expected = pair(NATURAL, "cuda", budget=2, autoreset_mode="SameStep")
    ours.reset(seed=0), expected.reset(seed=0)
    play_both(ours, expected, rng, 1)
    graph, actions = torch.cuda.CUDAGraph(), torch.rand(3, 13, device="cuda")
    with torch.cuda.graph(graph):
        results = ours.step(actions)
    for step in range(12):
        if step % 4 == 0:
            ours.refresh_bank()
        actions.uniform_()
        graph.replay()
        assert_close(results, expected.step(actions.cpu().numpy()))
