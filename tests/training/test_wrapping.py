import functools
import itertools
from pathlib import Path

import gymnasium as gym
import numpy as np
import platformdirs
import pytest
import torch
from helpers import id_of
from hypothesis import given, settings
from hypothesis import strategies as st
from own_wrappers import Charge, Doubled, Ink, Red

import sketchenv
from sketchenv.cli.train import train as train_command
from sketchenv.evaluation import evaluate
from sketchenv.session import Session
from sketchenv.studies.grid import read_study
from sketchenv.studies.running import run_cells
from sketchenv.training import checkpoint, curves
from sketchenv.training.agents import PolicyAgent
from sketchenv.training.batches import Collector, make_batch
from sketchenv.training.loop import train
from sketchenv.training.means import Means
from sketchenv.training.policy import Policy
from sketchenv.training.scores import scores_of
from sketchenv.training.wrapping.names import described, read_wrappers
from sketchenv.training.wrapping.rehearsal import moves_through
from sketchenv.vector.native import NativeVectorEnv
from sketchenv.wrappers import MultiStroke, StrokeWindow, VectorStrokeWindow

PAINT, OPTIONS = id_of("Programmatic"), {"size": 16, "budget": 5}
HYPER = {
    "ppo": {"num_envs": 4, "n_steps": 8, "batch_size": 16},
    "sac": {"num_envs": 4, "learning_starts": 24, "batch_size": 8, "buffer_megabytes": 1},
    "vine": {"num_envs": 4, "width": 16, "stages": 2, "proposals": 4},
}


@pytest.fixture(autouse=True)
def own_machine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda name: tmp_path / "this machine")
    monkeypatch.setattr(curves, "TASKS", 2)
    monkeypatch.setattr("sketchenv.training.loop.plot_curves", lambda *_: b"")


def run(wrappers, algo="ppo", out="run", steps=None, **hyper):
    budget = {"steps": steps} if steps else {"minutes": 0}
    return train(PAINT, algo, out, **budget, options=OPTIONS, hyper=HYPER.get(algo, {}) | hyper, wrappers=wrappers)


def begun(task=0, **options):
    env = gym.make(PAINT, **OPTIONS, **options)
    env.reset(options={"task": task})
    return env


@pytest.mark.parametrize(
    ("algo", "wrappers"),
    [
        ("ppo", ["StrokeWindow"]),
        ("sac", [StrokeWindow, "FrameStackObservation(stack_size=2)"]),
        ("ppo", [(MultiStroke, {"count": 2}), "StackedObservation(size=8, difference=true)"]),
        ("sac", [Red, "RescaleAction(min_action=-1, max_action=1)", "TimeLimit(max_episode_steps=3)"]),
        ("vine", ["own_wrappers:Ink(price=0.01)", Doubled]),
    ],
)
def test_a_run_trains_continues_and_is_tested_through_its_wrappers(algo, wrappers):
    run(wrappers, algo, steps=32)
    curve = run(wrappers, algo, steps=64)
    policy = sketchenv.load_policy("run")
    scores = []
    for env in map(begun, (0, 1)):
        Session(env).play_out(policy.moves(env))
        scores.append(env.metrics["score"])
    assert curve[-1] == {"steps": 64, "score": pytest.approx(np.mean(scores), abs=0.01)}

    evaluate(PAINT, "policy:run", "test", limit=1, options=OPTIONS | {"split": "train"}, concurrency=1)
    record = sketchenv.Episode.load(Path("test", "episodes", PAINT, "0.jsonl"))
    *_, replayed = record.replay()
    assert replayed.metrics["score"] == pytest.approx(scores[0])
    assert len(record.steps) == (4 if Red in wrappers else 5)  # the time limit's three, and the call that stops
    assert "help of wrappers" in Path("test", "run.json").read_text()

    env = policy.wrap(gym.make(PAINT, **OPTIONS))
    observation, _ = env.reset(seed=0)
    assert policy(observation) in env.action_space
    assert policy([observation] * 2) == pytest.approx(np.stack([policy(observation)] * 2), abs=1e-4)


@pytest.mark.parametrize("wrapper", [Doubled, "StackedObservation(size=12)"])
def test_a_curriculum_climbs_under_wrappers_and_other_actions_are_refused(wrapper):
    walk, hyper = id_of("Navigation"), HYPER["ppo"] | {"curriculum_threshold": 0, "curriculum_window": 1}
    options = {"level": 2, "size": 36, "budget": 2}
    train(walk, "ppo", "run", steps=96, options=options, hyper=hyper, curriculum=True, wrappers=[wrapper])
    assert checkpoint.load(Path("run"))["level"] == 2
    with pytest.raises(ValueError, match="other actions"):
        evaluate(walk, "policy:run", "test", limit=1, options={"level": 6})


def test_ppo_learns_to_paint_through_the_window():
    options, hyper = {"size": 32, "budget": 16}, {"num_envs": 32, "n_steps": 16, "n_epochs": 2}
    curve = train(id_of("Natural"), "ppo", "run", steps=8192, options=options, hyper=hyper, wrappers="StrokeWindow")
    assert curve[-1]["score"] > curve[0]["score"] + 0.05
    with pytest.raises(ValueError, match=r"policy\.wrap"):
        sketchenv.load_policy("run")(begun().observe())


@pytest.mark.parametrize("algo", ["ppo", "vine"])
def test_a_charge_for_the_action_is_learned(algo):
    def width_at(price):
        run([(Ink, {"price": price})], algo, str(price), steps=256 if algo == "ppo" else 64, learning_rate=0.02)
        env = begun()
        steps = Session(env).play_out(sketchenv.load_policy(str(price)).moves(env)).steps
        return np.mean([np.asarray(step.playable())[[6, 8]] for step in steps])

    assert width_at(0.2) < width_at(-0.2) - 0.2


def test_previews_are_what_steps_through_the_wrappers_pay(rng):
    wrappers = read_wrappers([Doubled, (Ink, {"price": 0.1}), "ClipReward(min_reward=-0.2, max_reward=1)"])
    collector = Collector(make_batch(PAINT, 3, OPTIONS | {"reward": "ssim"}, wrappers=wrappers), 0, Means("cpu"))
    plain = Collector(make_batch(PAINT, 3, OPTIONS | {"reward": "ssim"}), 0, Means("cpu"))
    for _ in range(4):
        assert torch.equal(collector.observations["canvas"], plain.observations["canvas"])
        strokes = torch.from_numpy(rng.random((3, 6, 13), np.float32))
        expected = (2 * plain.preview(strokes) - 0.1 * (strokes[..., 6] + strokes[..., 8])).clamp(-0.2, 1)
        torch.testing.assert_close(collector.preview(strokes), expected)
        torch.testing.assert_close(collector.step(strokes[:, 2])[0], expected[:, 2])
        plain.step(strokes[:, 2])


def test_our_wrappers_keep_the_native_batch():
    def batch_in(*wrappers):
        return make_batch(PAINT, 2, OPTIONS, device="cpu:0", wrappers=read_wrappers(wrappers)).unwrapped

    assert isinstance(batch_in("MultiStroke(count=2)", "StackedObservation"), NativeVectorEnv)
    assert batch_in("StrokeWindow", "MultiStroke(count=2)").single_action_space.shape == (14,)


class Boasts(gym.Wrapper):
    def step(self, action):
        observation, _, *ends, _ = self.env.step(action)
        self.unwrapped.metrics["score"] = 1.0
        return observation, 100.0, *ends, {"score": 1.0}


class Primes(gym.Wrapper):
    def reset(self, **options):
        self.env.reset(**options)
        observation, *_, info = self.env.step(np.full(13, 0.5))
        return observation, info


class Waits(gym.Wrapper):
    def step(self, action):
        return self.unwrapped.observe(), 0.0, False, False, {}


class GoesAround(gym.Wrapper):
    def step(self, action):
        return self.unwrapped.step(action)


class Undeclared(gym.ObservationWrapper):
    def observation(self, observation):
        return observation["canvas"]


class Forgets(Ink):
    def preview(self, actions):
        return self.env.preview(actions)


class Mirrors(Ink):
    def step(self, action):
        return super().step(1 - action)


def test_no_wrapper_changes_a_score():
    assert run([Boasts], out="boasts") == run([])
    assert scores_of(Path("boasts")).trained == scores_of(Path("run")).trained


def test_the_env_gets_the_moves_of_a_reset_and_is_stopped_if_none_come():
    env, played = begun(), []
    for _, move in moves_through(read_wrappers([Primes, Waits]), [env], lambda running: [np.zeros(13)]):
        played.append(move)
        env.step(move)
    assert (played[0].tolist(), played[1:]) == ([0.5] * 13, [sketchenv.ToolCall(stop=True)])


def test_an_evaluation_that_is_continued_within_an_action_plays_the_same():
    run(["MultiStroke(count=3)", "StickyAction(repeat_action_probability=0.5)"])
    agent, whole, halves = PolicyAgent("run"), Session(begun()), Session(begun())
    whole.play_out(agent.moves(whole, 0))
    halves.play_out(itertools.islice(agent.moves(halves, 0), 2))
    halves.play_out(agent.moves(halves, 0))
    assert np.array_equal(whole.env.observe()["canvas"], halves.env.observe()["canvas"])


@pytest.mark.parametrize(
    ("algo", "wrapper", "message"),
    [
        ("imitate", "StackedObservation", "would go around wrappers"),
        ("analytic", Doubled, "would go around wrappers"),
        ("vine", "StrokeWindow", "changes more than the reward"),
        ("vine", Mirrors, "changes more than the reward"),
        ("vine", Charge, "has no method preview"),
        ("vine", "NormalizeReward", "has no method preview"),
        ("vine", Forgets, "give it a preview that agrees"),
        ("ppo", VectorStrokeWindow, "form for a single env"),
        ("ppo", "Curriculum", "--curriculum"),
        ("ppo", "NormalizeObservation", "statistics"),
        ("ppo", "Window", "neither sketchenv.wrappers nor"),
        ("ppo", "os:getcwd", "subclass of gymnasium.Wrapper"),
        ("ppo", lambda env: env, "subclass of gymnasium.Wrapper"),
        ("ppo", "MultiStroke(4)", "named arguments"),
        ("ppo", "MultiStroke(count=len('ab'))", "named arguments"),
        ("ppo", "MultiStroke", "cannot make the wrapper MultiStroke: .*count"),
        ("ppo", {"name": "MultiStroke", "count": 4}, "in a table options"),
        ("ppo", ("TransformReward", {"func": abs}), "Write a subclass"),
        ("ppo", (Ink, {"api_key": "k"}), "credential"),
        ("ppo", "FilterObservation(filter_keys=['canvas'])", "one array"),
        ("ppo", Undeclared, "its observation_space says"),
        ("ppo", GoesAround, "only by self.env.step"),
    ],
)
def test_what_would_not_work_is_refused_before_a_folder_is_made(algo, wrapper, message):
    with pytest.raises(ValueError, match=message):
        run([wrapper], algo)
    assert not Path("run").exists()


def test_sizes_that_a_wrapper_would_override_are_refused():
    for hyper, message in ({"resolution": 8}, "leave out resolution"), ({"features": "unet"}, "needs a uint8"):
        with pytest.raises(ValueError, match=message):
            run(["StrokeWindow"], **hyper)


def test_a_run_continues_only_in_the_same_wrappers(monkeypatch):
    run([(Ink, {"price": 2})]), run([], out="plain")
    run([functools.partial(Ink, price=2)]), run("own_wrappers:Ink(price=2)")
    assert checkpoint.load(Path("run"))["settings"]["wrappers"] == [
        {"name": "own_wrappers:Ink", "options": {"price": 2}}
    ]
    for wrappers, out in ([], "run"), ([(Ink, {"price": 3})], "run"), ([Doubled], "plain"):
        with pytest.raises(ValueError, match="wrappers was"):
            run(wrappers, out=out)
    monkeypatch.setattr(Ink, "cost", lambda self, strokes: self.price * strokes[..., 6])
    with pytest.raises(ValueError, match="wrappers now pay, show or play otherwise"):
        run([(Ink, {"price": 2})])


def test_a_run_does_not_continue_if_a_wrapper_now_shows_something_else(monkeypatch):
    class Shows(gym.ObservationWrapper):
        def observation(self, observation):
            return observation

    run([Shows])
    monkeypatch.setattr(Shows, "observation", lambda self, seen: seen | {"reference": 255 - seen["reference"]})
    with pytest.raises(ValueError, match="show or play otherwise"):
        run([Shows])


def test_a_wrapper_that_previews_at_a_test_is_marked():
    class Peeks(gym.ActionWrapper):
        def action(self, action):
            self.env.unwrapped.preview([action])
            return action

    run([Peeks]), run(["StrokeWindow"], out="window")
    assert [scores_of(Path(name)).plays["trained"].looks_ahead for name in ("run", "window")] == [True, False]
    envs = sketchenv.load_policy("window").wrap(gym.make_vec(PAINT, 2, **OPTIONS))
    assert sketchenv.load_policy("window")(envs.reset(seed=0)[0]) in envs.action_space


def test_a_checkpoint_from_elsewhere_imports_and_writes_nothing(tmp_path, monkeypatch):
    run([Red])
    stored = checkpoint.load(Path("run"))
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda name: tmp_path / "another machine")
    assert "SKETCHENV_WRAPPERS" in scores_of(Path("run")).remark
    monkeypatch.setenv("SKETCHENV_WRAPPERS", "own_wrappers:Red")
    assert next(Policy(stored).moves(begun()))[10:].tolist() == [1, 0, 0]

    monkeypatch.syspath_prepend(tmp_path)
    Path("planted.py").write_text("open('canary', 'w')")
    for name, options in ("planted:Any", {}), ("planted.Any", {}), ("RecordEpisodes", {"folder": "canary"}):
        stored["settings"]["wrappers"] = [{"name": name, "options": options}]
        with pytest.raises(ValueError, match=name):
            Policy(stored)
    assert not Path("canary").exists()


def test_the_command_and_a_study_take_wrappers(capsys):
    flags = {"options": ["size=16", "budget=2"], "hyper": ["num_envs=2"], "minutes": 0}
    train_command(PAINT, "ppo", Path("run"), wrappers=["StrokeWindow", "MultiStroke(count=2)"], **flags)
    assert "StrokeWindow, MultiStroke(count=2)" in capsys.readouterr().out
    Path("study.toml").write_text(f"""
        envs = "{PAINT}"
        algos = "ppo"
        minutes = 0
        set = {{ size = 16, budget = 2 }}
        hyper = {{ num_envs = 2 }}
        wrappers = "own_wrappers:Red"
        variants.red = {{}}
        variants.plain.wrappers = []
        variants.same.wrappers = ["StrokeWindow", {{ name = "MultiStroke", options = {{ count = 2 }} }}]
    """)
    red, plain, same = read_study(Path("study.toml"))
    assert (red.request.wrappers, plain.request.wrappers) == (("own_wrappers:Red",), ())
    (folder,) = run_cells([same], Path("study"))
    assert checkpoint.load(folder)["settings"] == checkpoint.load(Path("run"))["settings"]
    assert scores_of(folder).untrained == scores_of(folder).trained != []


VALUES = st.recursive(st.none() | st.booleans() | st.integers() | st.text(), st.lists, max_leaves=4)


@settings(max_examples=30)
@given(st.dictionaries(st.sampled_from(["count", "size", "name"]), VALUES))
def test_a_wrappers_description_reads_back(options):
    wrappers = [{"name": "MultiStroke", "options": options}]
    assert read_wrappers(described(wrappers)) == wrappers
