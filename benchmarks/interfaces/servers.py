"""A step through `sketchenv serve` and `sketchenv mcp`, with the client on this machine."""

import itertools
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium as gym
from anyio.from_thread import start_blocking_portal
from conversations import PAINTING, actions_and_replies
from mcp import Client, StdioServerParameters
from timing import Row, stepping, timed_row

from sketchenv.canvas.images import decode_png, encode_png
from sketchenv.chat.messages import pictures_in
from sketchenv.serve.client import RemoteChat
from sketchenv.wrappers import ChatWrapper

NAVIGATION = "VisuoThink-Navigation-v0"
THREADS, STEPS = 8, 64
LOCAL = "ChatWrapper, with PNG both ways"


def local_stepping(env_id, replies, **options):
    """What any server must do: the step, and its new picture to PNG and back."""
    chat = ChatWrapper(gym.make(env_id, **options))

    def step(reply):
        result = ChatWrapper.step(chat, reply)
        decode_png(encode_png(pictures_in(result[0][-1:])[-1], fast=True))
        return result

    chat.step = step
    return stepping(chat, actions=replies)


def megabytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0]) / 1000


def served_rows(server, url, env_id, sessions, **options):
    """The sessions take steps in turn, from a few threads."""
    _, replies = actions_and_replies(gym.make(env_id, **options), STEPS)
    chats, next_reply = [RemoteChat(url, env_id, **options) for _ in range(sessions)], itertools.cycle(replies).__next__
    for seed, chat in enumerate(chats):
        chat.reset(seed=seed)

    def step(chat):
        for _ in range(count := max(STEPS // sessions, 1)):
            if chat.step(next_reply())[2]:
                chat.reset()
        return count

    name = f"{options['size']} px" if options else env_id.split("-")[1]
    size, local, before = f"{name}, {sessions} open", local_stepping(env_id, replies, **options), megabytes(server)
    with ThreadPoolExecutor(THREADS) as pool:
        yield timed_row("The server's step", size, lambda: sum(pool.map(step, chats)), LOCAL, local, 3)
    if sessions > 1:
        yield Row(
            "The server's memory", size, megabytes(server), "MB", megabytes(server) / before, "that before the steps"
        )
    for chat in chats:
        chat.close()


def mcp_row(side):
    env = gym.make(PAINTING, size=side).unwrapped
    actions, replies = actions_and_replies(env, 16)
    calls = [env.to_call(action) for action in actions]
    with tempfile.TemporaryDirectory() as out, start_blocking_portal() as portal:
        command = f"-m sketchenv mcp {PAINTING} --set size={side} --out {out}"
        client = Client(StdioServerParameters(command=sys.executable, args=command.split(), env=dict(os.environ)))
        with portal.wrap_async_context_manager(client):

            def play():
                results = [portal.call(client.call_tool, call.tool, call.arguments) for call in calls]
                assert not any(result.is_error for result in results)
                return len(results)

            local = local_stepping(PAINTING, replies, size=side)
            return timed_row("An MCP call, synced to disk", f"{side} px", play, LOCAL, local)


def rows():
    command = [sys.executable, "-m", "sketchenv", "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[2].removesuffix(",")
            for side in (64, 128, 400):
                yield from served_rows(server, url, PAINTING, 1, size=side)
            for sessions in (25, 256):
                yield from served_rows(server, url, NAVIGATION, sessions)
        finally:
            server.terminate()
    yield from map(mcp_row, (128, 400))
