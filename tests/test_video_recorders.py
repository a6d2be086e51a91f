"""The extra `video` is enough for Gymnasium's and SB3's recorders."""

import gymnasium as gym
import imageio_ffmpeg
import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv, VecVideoRecorder

STEPS = 4


def painting():
    env = gym.make("Easel-Programmatic-v0", size=32, render_mode="rgb_array")
    env.action_space.seed(0)
    return env


def assert_shows_the_strokes(folder):
    [video] = folder.glob("*.mp4")
    _, *frames = imageio_ffmpeg.read_frames(str(video))
    first, last = (np.frombuffer(frame, np.uint8).astype(int) for frame in (frames[0], frames[-1]))
    assert len(frames) >= STEPS
    assert abs(last - first).max() > 50


def test_gymnasium_records_a_video(tmp_path):
    with gym.wrappers.RecordVideo(painting(), str(tmp_path / "videos")) as env:
        env.reset(seed=0)
        for _ in range(STEPS):
            env.step(env.action_space.sample())
    assert_shows_the_strokes(tmp_path / "videos")


def test_stable_baselines_records_a_video(tmp_path):
    envs = VecVideoRecorder(DummyVecEnv([painting]), str(tmp_path), lambda step: step == 0)
    envs.seed(0)
    envs.reset()
    for _ in range(STEPS):
        envs.step(envs.action_space.sample()[None])
    envs.close()
    assert_shows_the_strokes(tmp_path)
