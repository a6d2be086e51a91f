"""Steps a second through `sketchenv serve`, with many sessions open, and the server's memory over time.

The client runs on the same machine, and decodes every picture. Linux only, for the memory.
"""

import argparse
import concurrent.futures
import random
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym

from sketchenv.serve.client import RemoteChat
from sketchenv.wrappers import ChatWrapper

ENV = "VisuoThink-Navigation-v0"
THREADS = 8
REPLIES = [
    f'{{"tool": "move", "direction": "{direction}", "steps": {steps}}}'
    for direction in ("up", "right", "down", "left")
    for steps in (1, 2, 3)
]


def play(chats: list, seconds: float) -> int:
    """Step each in turn at random, and reset those that end. Returns the steps, which resets do not count among."""
    steps, deadline = 0, time.monotonic() + seconds
    while time.monotonic() < deadline:
        for chat in chats:
            if chat.step(random.choice(REPLIES))[2]:
                chat.reset()
        steps += len(chats)
    return steps


def rate(chats: list, seconds: float, threads: int) -> float:
    start = time.monotonic()
    with concurrent.futures.ThreadPoolExecutor(threads) as pool:
        steps = sum(pool.map(lambda first: play(chats[first::threads], seconds), range(threads)))
    return steps / (time.monotonic() - start)


def megabytes(process: subprocess.Popen) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0]) / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=256)
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--seconds", type=float, default=20, help="of each round")
    arguments = parser.parse_args()

    (local := ChatWrapper(gym.make(ENV))).reset(seed=0)
    in_process = rate([local], 3, threads=1)
    print(f"ChatWrapper in this process, with no PNG: {in_process:,.0f} steps/s")
    command = [sys.executable, "-m", "sketchenv", "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[2].removesuffix(",")
            chats = [RemoteChat(url, ENV) for _ in range(arguments.sessions)]
            for seed, chat in enumerate(chats):
                chat.reset(seed=seed)
            print("round  steps/s  share of that  server's MB")
            for number in range(1, arguments.rounds + 1):
                served = rate(chats, arguments.seconds, min(THREADS, len(chats)))
                print(
                    f"{number:5}  {served:7,.0f}  {served / in_process:13.1%}  {megabytes(server):11,.0f}", flush=True
                )
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
