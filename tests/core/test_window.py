import copy

import gymnasium as gym
import numpy as np
import pygame
import pytest
from helpers import id_of

from sketchenv.core import window
from sketchenv.evaluation import evaluate
from sketchenv.session import Session

PAINT = id_of("Programmatic")


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    waits = []
    monkeypatch.setattr(window.time, "sleep", waits.append)
    yield waits
    window.WINDOW.close()


def on_screen(height):
    pixels = pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1)
    return pixels[:: len(pixels) // height, :: len(pixels) // height]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["Programmatic", "Tiling"])
def test_the_window_follows_each_reset_and_step(name, waits):
    shown, plain = gym.make(id_of(name), render_mode="human"), gym.make(id_of(name), render_mode="rgb_array")
    shown.reset(seed=0), plain.reset(seed=0)
    for _ in range(2):
        assert np.array_equal(on_screen(plain.shape[0]), plain.render())
        shown.step(plain.expert()), plain.step(plain.expert())
    assert (shown.render(), len(waits)) == (None, 4)
    assert 0 < waits[-1] <= 1 / shown.metadata["render_fps"]
    assert copy.deepcopy(shown).render_mode == "human"
    shown.close()
    assert not pygame.display.get_init()


@pytest.mark.parametrize("options", [{}, {"device": "cpu", "bank_size": 3}])
def test_a_batch_shows_its_envs_together(options, waits):
    envs = gym.make_vec(PAINT, 3, render_mode="human", **options)
    envs.reset(seed=0)
    observations = envs.step(envs.action_space.sample())[0]
    screen = on_screen(2 * 64 + window.GAP)
    assert np.array_equal(screen[-64:, 64:128], observations["canvas"][2])
    assert len(waits) == 2
    envs.close()
    assert not pygame.display.get_init()


def test_nothing_is_shown_of_a_look_ahead_or_once_the_window_is_closed(waits):
    env = gym.make(PAINT, render_mode="human")
    env.reset(seed=0)
    Session(env).fork().play(env.action_space.sample())
    pygame.event.post(pygame.event.Event(pygame.QUIT))
    for _ in range(3):
        env.step(env.action_space.sample())
    assert (len(waits), pygame.display.get_init()) == (2, False)


def test_a_large_picture_is_shrunk_to_fit():
    gym.make(PAINT, size=(1000, 2048), render_mode="human").reset(seed=0)
    assert pygame.display.get_surface().get_size() == (1024, 250)


def test_threads_share_the_window(tmp_path):
    summary = evaluate(PAINT, "random", tmp_path, options={"render_mode": "human", "budget": 2}, concurrency=4)
    assert summary["all"]["finished"] == 15


def test_a_batch_renders_nothing_before_its_reset():
    with pytest.raises(gym.error.ResetNeeded):
        gym.make_vec(PAINT, 2, render_mode="rgb_array").render()
