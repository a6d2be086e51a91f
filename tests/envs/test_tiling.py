import gymnasium as gym
import numpy as np
import pytest
from helpers import mean_score, play_expert, same

from sketchenv import ToolCall
from sketchenv.envs.grid.polyominoes import PIECES, placements

ENV = "VisuoThink-Tiling-v0"
L_CELLS = [[0, 0], [0, 1], [0, 2], [1, 0]]


def call(tool, piece, cells):
    return ToolCall(tool, {"piece": piece, "cells": cells})


@pytest.fixture
def env():
    env = gym.make(ENV, preset="paper")
    env.reset(options={"board": ["...#", ".###", "....", "####", "####"], "hand": "IL"})
    return env


def test_the_pieces_have_the_known_numbers_of_orientations():
    for family, orientations in (("tetrominoes", 19), ("pentominoes", 63)):
        masks = placements(family, 7, 8).masks.tolist()
        assert len({mask // (mask & -mask) for mask in masks}) == orientations
        assert {mask.bit_count() for mask in masks} == {PIECES[family]["I"].count("#")}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"preset": "paper"},
        {"preset": "paper", "level": 3},
        {"pieces": "tetrominoes"},
        {"board": (6, 10), "level": 7},
    ],
)
def test_the_experts_pieces_cover_the_holes_exactly(options):
    env = gym.make(ENV, size=64, **options)
    for task in range(100):
        env.reset(options={"task": task})
        covered = []
        while env.running:
            move = env.expert()
            covered += move.arguments["cells"]
            info = env.step(move)[4]
        assert sorted(covered) == np.argwhere(env.problem["board"] == ord(".")).tolist()
        assert (info["score"], env.steps, len(set(env.problem["hand"]))) == (1, env.level, env.level)


@pytest.mark.parametrize(
    ("move", "reason"),
    [
        (call("fit", "I", L_CELLS), "wrong shape"),
        (call("fit", "L", [*L_CELLS, [0, 0]]), "wrong shape"),
        (call("fit", "I", [[0, 0], [0, 1], [0, 2], [0, 3]]), "occupied"),
        (call("fit", "I", [[2, 1], [2, 2], [2, 3], [2, 4]]), "off the board"),
        (call("fit", "O", [[0, 0], [0, 1], [1, 0], [1, 1]]), "not in your hand"),
        (call("remove", "L", L_CELLS), "not placed"),
    ],
)
def test_a_refusal_says_why(env, move, reason):
    info = env.step(move)[4]
    assert info["invalid"]
    assert reason in info["feedback"]


def test_removing_restores_the_picture_and_the_expert_undoes_a_dead_end(env):
    before = env.observe()["canvas"]
    assert not same(env.step(call("fit", "L", L_CELLS[::-1]))[0]["canvas"], before)
    assert same(env.step(call("remove", "L", L_CELLS))[0]["canvas"], before)
    assert not env.step(call("fit", "L", [[1, 0], [2, 0], [2, 1], [2, 2]]))[4]["invalid"]
    assert play_expert(env) == 1


@pytest.mark.parametrize("options", [{"preset": "paper"}, {}])
def test_some_stroke_covers_each_placement(options):
    env = gym.make(ENV, actions="stroke", **options)
    env.reset(seed=0)
    calls = [env.call_of_move(move) for move in range(len(env.table.masks))]
    assert [env.to_call(env.to_action(move)) for move in calls] == calls


@pytest.mark.parametrize(("level", "wins"), list(enumerate([1, 1, 1, 0.96, 0.78, 0.47, 0.32, 0.31, 0.2])))
def test_what_the_shortcut_wins(level, wins):
    env = gym.make(ENV, level=level, split="test", size=64)
    assert mean_score(env, "shortcut") == pytest.approx(wins, abs=0.015)


@pytest.mark.parametrize("stray_moves", [0, 3])
def test_the_shortcut_makes_only_legal_moves_and_can_be_resumed_at_any_step(stray_moves):
    env, rng = gym.make(ENV, level=5, size=64), np.random.default_rng(0)
    shortcut = env.baselines.controls["shortcut"]
    for task in range(10):
        env.reset(options={"task": task})
        for _ in range(stray_moves):
            env.step(rng.choice(np.flatnonzero(env.action_masks())))
        for move in shortcut(env, 0):
            assert next(shortcut(env, 0)) == move
            assert not env.step(move)[4]["invalid"]
        assert not env.running
