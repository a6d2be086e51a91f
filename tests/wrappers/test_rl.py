import os
import resource
import time

import gymnasium as gym
import numpy as np
import pytest
import skimage.measure
from gymnasium.vector import AutoresetMode
from helpers import actions_for, folder_bytes, play, same

from sketchenv import Episode, ToolCall, wrappers
from sketchenv.core.baselines import play_expert
from sketchenv.session import Session
from sketchenv.wrappers.stacked import Stacker

ENV = "Easel-Programmatic-v0"


@pytest.mark.parametrize("size", [None, 16])
def test_stacked_channels_are_block_means(size):
    env = wrappers.StackedObservation(gym.make(ENV), size, difference=True)
    env.reset(seed=0)
    stacked, plain = play(env, actions_for(env, 8))[-1][0], env.unwrapped.observe()
    block = (64 // (size or 64),) * 2 + (1,)
    canvas, reference = (skimage.measure.block_reduce(plain[key], block, np.mean) for key in ("canvas", "reference"))
    expected = np.dstack([canvas, reference, 128 + (reference - canvas) / 2, np.full(canvas.shape[:2], 255 / 4)])
    assert stacked in env.observation_space
    assert abs(stacked - expected).max() <= 1


def stacked_by_definition(observation, shape, difference):
    def shrunk(picture):
        edges = [np.arange(new + 1) * old // new for new, old in zip(shape, picture.shape, strict=False)]
        sums = np.add.reduceat(np.add.reduceat(picture.astype(int), edges[0][:-1]), edges[1][:-1], 1)
        areas = np.outer(*map(np.diff, edges))[..., None]
        return (2 * sums + areas) // (2 * areas)

    channels = [shrunk(observation[key]) for key in ("canvas", "reference") if key in observation]
    if difference:
        channels.append((256 + channels[1] - channels[0]) // 2)
    return np.dstack([*channels, np.full(shape, np.rint(255 * observation["progress"]))]).astype(np.uint8)


@pytest.mark.parametrize(("keys", "difference"), [(1, False), (2, False), (2, True)])
@pytest.mark.parametrize("shape", [(1, 1), (5, 15), (16, 16), (37, 70), (300, 290)])
def test_stacking_is_exact_at_every_size(rng, shape, keys, difference):
    pictures = {key: rng.integers(0, 256, (*shape, 3), np.uint8) for key in ("canvas", "reference")[:keys]}
    space = {key: gym.spaces.Box(0, 255, (*shape, 3), np.uint8) for key in pictures}
    observation = {**pictures, "progress": rng.random(1, np.float32)}
    for size in (None, *range(1, min(*shape, 40) + 1)):
        stacker = Stacker(space, size, difference)
        assert same(stacker(observation), stacked_by_definition(observation, stacker.shape, difference))


def test_stacking_takes_any_layout_and_threads_and_refuses_other_pictures(rng):
    stacker = Stacker(gym.make(ENV).observation_space, 24, difference=True)
    canvases, references = rng.integers(0, 256, (2, 100, 64, 64, 3), np.uint8)
    batch = {"canvas": canvases, "reference": references, "progress": rng.random((100, 1), np.float32)}
    for layout in (np.asarray, np.asfortranarray):
        stacked = stacker({key: layout(array) for key, array in batch.items()}, threads=2)
        assert same(stacked[-1], stacked_by_definition({key: batch[key][-1] for key in batch}, (24, 24), True))
    for bad in (canvases[:, :8], canvases[..., :2], canvases / 255):
        for changed in ({"reference": bad}, {"canvas": bad, "reference": bad}):
            with pytest.raises(ValueError, match="pictures"):
                stacker(batch | changed)


def test_several_strokes_equal_single_ones_and_stop_at_the_budget():
    env, plain = wrappers.MultiStroke(gym.make(ENV, budget=5), 3), gym.make(ENV, budget=5)
    env.reset(seed=0), plain.reset(seed=0)
    strokes = actions_for(plain, 6)
    with pytest.raises(ValueError, match="NaN"):
        env.step(np.append(np.ravel(strokes[:3])[:-1], np.nan))
    grouped, single = play(env, np.reshape(strokes, (2, -1))), play(plain, strokes)
    assert same(grouped[-1][0], single[-1][0])
    assert grouped[1][1] == pytest.approx(single[3][1] + single[4][1])


@pytest.mark.parametrize("copy", [True, False])
@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
@pytest.mark.parametrize(
    ("env_id", "options"),
    [(ENV, {"budget": 5}), ("VisuoThink-Navigation-v0", {"actions": "stroke", "level": 1, "budget": 20})],
)
def test_the_vector_forms_equal_the_single_forms(env_id, options, mode, copy):
    def wrap(env):
        return wrappers.StackedObservation(wrappers.MultiStroke(env, 3), 12)

    native = gym.make_vec(env_id, 6, autoreset_mode=mode, feedback=True, copy=copy, **options)
    native = wrappers.VectorStackedObservation(wrappers.VectorMultiStroke(native, 3), 12)
    sync = gym.make_vec(env_id, 6, "sync", {"autoreset_mode": mode}, [wrap], **options)
    assert same(native.reset(seed=0), sync.reset(seed=0))
    for actions in actions_for(sync, 30):
        assert same(native.step(actions), sync.step(actions))


def test_gymnasiums_own_wrappers_give_signed_actions(rng):
    signed, plain = gym.wrappers.vector.RescaleAction(gym.make_vec(ENV, 2), -1, 1), gym.make_vec(ENV, 2)
    signed.reset(seed=0), plain.reset(seed=0)
    actions = rng.integers(0, 9, (2, 13)).astype(np.float32) / 8
    assert same(signed.step(2 * actions - 1), plain.step(actions))


@pytest.mark.parametrize("form", ["NextStep", "SameStep", "single"])
def test_recorded_episodes_replay_and_overwrite_nothing(tmp_path, form):
    (tmp_path / "0.jsonl").write_text("precious")
    if form == "single":
        env = wrappers.RecordEpisodes(gym.make(ENV, budget=3), tmp_path)
        for seed in range(4):
            env.reset(seed=seed)
            snapshot = env.unwrapped.snapshot()
            env.step(np.ones(13))
            env.unwrapped.restore(snapshot)
            play(env, actions_for(env, 3))
    else:
        envs = wrappers.VectorRecordEpisodes(gym.make_vec(ENV, 2, budget=3, autoreset_mode=form), tmp_path)
        envs.reset(seed=0)
        for actions in actions_for(envs, 7):
            envs.step(actions)
    assert (tmp_path / "0.jsonl").read_text() == "precious"
    episodes = [Episode.load(tmp_path / f"{number}.jsonl") for number in range(1, 5)]
    assert [len(list(episode.frames())) for episode in episodes] == [4] * 4
    assert len({episode.header.task for episode in episodes}) == 4


def test_a_recording_follows_a_restore_into_a_sibling_branch_or_an_earlier_episode(tmp_path):
    env = wrappers.RecordEpisodes(gym.make(ENV, budget=3), tmp_path)
    env.reset(seed=0)
    root, (left, right, last) = env.unwrapped.snapshot(), actions_for(env, 3)
    play(env, [left, left])
    sibling = env.unwrapped.snapshot()
    env.unwrapped.restore(root)
    env.step(right)
    env.reset(seed=1)
    env.unwrapped.restore(sibling)
    canvas = env.step(last)[0]["canvas"]
    episode = Episode.load(tmp_path / "0.jsonl")
    assert [step.action for step in episode.steps] == np.array([left, left, last]).tolist()
    assert same(list(episode.frames())[-1], canvas)


@pytest.mark.parametrize("env_id", [ENV, "Easel-SimpleMaze-v1"])
def test_a_recorder_saves_what_a_session_records(tmp_path, env_id):
    recorder, env = wrappers.RecordEpisodes(gym.make(env_id, budget=5), tmp_path), gym.make(env_id, budget=5)
    recorder.reset(seed=0), env.reset(seed=0)
    moves = [ToolCall("caf\u00e9\ud800"), np.full(13, 1e-7), *actions_for(env, 3)]
    play(recorder, moves)
    saved, played = Episode.load(tmp_path / "0.jsonl"), Session(env).play_out(moves)
    assert saved.steps == played.steps
    assert same(saved.problem(), played.problem())
    assert saved.header.model_dump(exclude={"problem"}) == played.header.model_dump(exclude={"problem"})
    assert (tmp_path / "0.jsonl").read_bytes().isascii()


def test_a_batch_records_every_few_episodes_through_restores_and_detours(tmp_path):
    batch = gym.make_vec(ENV, 4, budget=3, autoreset_mode="SameStep", copy=False)
    envs, (first, second, third) = wrappers.VectorRecordEpisodes(batch, tmp_path, every=2), actions_for(batch, 3)
    envs.reset(seed=0)
    envs.step(first)
    snapshot = batch.snapshot()
    for _ in range(3):  # into the next episodes, as far as the recorder has come in these
        batch.step(first)
    envs.step(first), envs.step(first)
    assert not list(tmp_path.iterdir())
    batch.restore(snapshot)
    envs.step(second), envs.step(third)
    for number, index in enumerate((0, 2)):
        saved = Episode.load(tmp_path / f"{number}.jsonl")
        assert [step.action for step in saved.steps] == [each[index].tolist() for each in (first, second, third)]
        assert len(list(saved.frames())) == 4
    batch.step(first)
    with pytest.warns(UserWarning, match="around the recorder"):
        envs.step(first), envs.step(first)
    assert len(list(tmp_path.iterdir())) == 2


def test_closing_a_recorder_waits_until_its_files_are_on_disk(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda file: time.sleep(0.02) or synced.append(os.fstat(file).st_ino))
    with wrappers.RecordEpisodes(gym.make(ENV, budget=1), tmp_path) as env:
        for seed in range(3):
            env.reset(seed=seed), env.step(np.ones(13))
    assert synced[-3:] == [(tmp_path / f"{number}.jsonl").stat().st_ino for number in range(3)]


def test_a_failed_write_raises_and_leaves_no_file(tmp_path):
    env = wrappers.RecordEpisodes(gym.make(ENV, budget=1), tmp_path)
    env.reset(seed=0), env.step(np.ones(13)), env.reset(seed=1)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(OSError, match=r"1\.jsonl"):
        try:
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
            env.step(np.ones(13))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.name for path in tmp_path.iterdir()] == ["0.jsonl"]


def test_a_wrapped_env_is_made_again_from_its_spec(tmp_path):
    recorded = wrappers.RecordEpisodes(gym.make(ENV), tmp_path, 2)
    stacked, chat = (
        wrappers.StackedObservation(wrappers.MultiStroke(recorded, 2), 16),
        wrappers.ChatWrapper(recorded, upscale=2),
    )
    assert same(gym.make(stacked.spec).reset(seed=0), stacked.reset(seed=0))
    assert gym.make(chat.spec).reset(seed=0)[0] == chat.reset(seed=0)[0]


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("env_id", ["Easel-SimpleMaze-v1", "VisuoThink-Tiling-v0", "Sketchpad-Parity-v1"])
def test_a_batch_records_the_same_files_as_sync_with_feedback_that_infos_lack(tmp_path, env_id, mode):
    ours, sync = (
        gym.make_vec(env_id, 2, budget=2, autoreset_mode=mode),
        gym.make_vec(env_id, 2, "sync", {"autoreset_mode": mode}, budget=2),
    )
    assert [spec.kwargs for spec in ours.get_attr("spec")] == [spec.kwargs for spec in sync.get_attr("spec")]
    for name, batch in {"ours": ours, "sync": sync}.items():
        envs = wrappers.VectorRecordEpisodes(batch, tmp_path / name)
        envs.reset(seed=0), envs.action_space.seed(0)
        infos = [envs.step(envs.action_space.sample())[4] for _ in range(5)]
        assert name == "sync" or "Parity" in env_id or not any("feedback" in info for info in infos)
    assert folder_bytes(tmp_path / "ours") == folder_bytes(tmp_path / "sync")
    assert Episode.load(tmp_path / "ours" / "0.jsonl").steps[0].feedback


@pytest.mark.parametrize("form", ["single", "NextStep", "SameStep", "sync"])
@pytest.mark.parametrize(("budget", "ending"), [(2, "budget"), (3, "done")])
def test_a_win_on_the_last_step_is_done_as_in_a_session(tmp_path, form, budget, ending):
    walk, options = "VisuoThink-Navigation-v0", {"split": "test", "budget": budget}
    env = gym.make(walk, **options)
    env.reset(options={"task": 0})
    played = Session(env).play_out(play_expert(env, 0))
    if form == "single":
        recorder = wrappers.RecordEpisodes(gym.make(walk, **options), tmp_path)
    elif form == "sync":
        batch = gym.make_vec(walk, 1, "sync", {"autoreset_mode": "SameStep"}, **options)
        recorder = wrappers.VectorRecordEpisodes(batch, tmp_path)
    else:
        recorder = wrappers.VectorRecordEpisodes(gym.make_vec(walk, 1, autoreset_mode=form, **options), tmp_path)
    recorder.reset(options={"task": 0})
    env.reset(options={"task": 0})
    for step in played.steps:
        env.step(action := env.to_action(step.playable()))
        recorder.step(action if form == "single" else np.array([action]))
    assert Episode.load(tmp_path / "0.jsonl").ending == played.ending == ending
