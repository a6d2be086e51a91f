"""`ChatWrapper`, `Session`, the reading of replies, and a turn in the sandbox."""

import copy
import io
import json

import gymnasium as gym
import numpy as np
from timing import stepping, timed_row

from sketchenv import ToolCall
from sketchenv.session import Session
from sketchenv.wrappers import ChatWrapper
from sketchenv.wrappers.turns import Orders, Turns

PAINTING = "Easel-Natural-v0"
SENTENCE = "The sky near (120, 80) is too dark, so a paler stroke goes there. "
PLOT = "x = np.linspace(-3, 3, {points})\nplt.plot(x, np.sin(x) * x)\nplt.grid()\n"


def actions_and_replies(env, count, sentences=1):
    """Random actions, and the same moves as a model writes them."""
    env.reset(seed=0)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(count)]
    calls = [env.unwrapped.dialogue.write(env.unwrapped.to_call(action)) for action in actions]
    return actions, [f"{SENTENCE * sentences}\n{call}" for call in calls]


def chat_row(label, env_id=PAINTING, steps=256, sentences=1, **options):
    plain = gym.make(env_id, **options)
    actions, replies = actions_and_replies(plain, steps, sentences)
    talking = stepping(ChatWrapper(gym.make(env_id, **options)), actions=replies)
    return timed_row("ChatWrapper.step, of a reply", label, talking, "the plain step", stepping(plain, actions=actions))


def late_row(turn, history):
    """The 32 steps that follow a `turn`, without what it takes to get there."""
    chat = ChatWrapper(gym.make(PAINTING, budget=turn + 32 * 8), history=history)
    plain = gym.make(PAINTING, budget=turn + 32 * 8)
    actions, replies = actions_and_replies(plain, 32)
    talking = stepping(chat, actions=replies)
    for number in range(turn):
        chat.play(Orders([actions[number % 32]], replies[number % 32]))
    size = f"turn {turn:,}, history {history:,}"
    return timed_row("ChatWrapper.step, late", size, talking, "the plain step", stepping(plain, actions=actions))


def session_rows(side, budget):
    env, plain = (gym.make(PAINTING, size=side, budget=budget).unwrapped for _ in range(2))
    actions, _ = actions_and_replies(plain, budget)

    def play():
        env.reset(seed=0)
        return len(Session(env).play_out(actions).steps)

    size = f"{side} px, {budget:,} steps"
    yield timed_row("Session.play", size, play, "the plain step", stepping(plain, actions=actions), 3)
    env.reset(seed=0)
    (session := Session(env, chat={})).play_out(actions[1:])
    forks, copies = (lambda: len([session.fork()])), (lambda: len([copy.deepcopy(env)]))
    yield timed_row("Session.fork", size, forks, "a deep copy of the env", copies)


def reading_row(sentences):
    env = gym.make(PAINTING).unwrapped
    _, replies = actions_and_replies(env, 20, sentences)
    stored, turns = [json.dumps(reply) for reply in replies], Turns(env)
    return timed_row(
        "Reading a reply",
        f"{len(replies[0]):,} characters",
        lambda: len([turns.read(reply) for reply in replies]),
        "json.loads of its text",
        lambda: len([json.loads(reply) for reply in stored]),
    )


def sandbox_row(points):
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    code = PLOT.format(points=points)

    def outside():
        exec(code, {"np": np, "plt": plt})
        plt.savefig(io.BytesIO(), format="png")
        plt.close()
        return 1

    with gym.make("Sketchpad-Parity-v1", budget=1000) as env:
        env.reset(seed=0)

        def inside():
            return len(env.step(ToolCall("python", {"code": code + "plt.show()"}))[4]["evidence"]["pictures"])

        return timed_row("A plot in the sandbox", f"{points:,} points", inside, "the same code outside", outside, 7)


def rows():
    for side, steps in ((64, 512), (128, 512), (400, 64)):
        yield chat_row(f"Natural, {side} px", steps=steps, size=side)
    yield chat_row("Natural, 10 sentences", sentences=10)
    for env_id in ("Easel-CircleOutline-v0", "VisuoThink-Navigation-v0"):
        yield chat_row(env_id.split("-")[1], env_id)
    for turn, history in ((1280, 0), (1280, 8), (128, 10_000)):
        yield late_row(turn, history)
    for side, budget in ((64, 32), (128, 128), (128, 1280)):
        yield from session_rows(side, budget)
    yield from map(reading_row, (1, 100, 1000))
    yield from map(sandbox_row, (200, 20_000))
