"""The runner against a server that answers in 200 ms: python benchmarks/runner.py"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from model_server import serving

LATENCY, CONCURRENCY, BUDGET = 0.2, 32, 32
STROKE = {"start": [100, 200], "control": [500, 900], "end": [800, 300], "radius": [400, 200], "opacity": [300, 500]}


def measure(episodes):
    """The share of the ideal rate between the first request and the last answer, and the runner's peak memory."""
    arrivals = []

    def answer(request):
        arrivals.append(time.perf_counter())
        time.sleep(LATENCY)
        return json.dumps({"tool": "brush_stroke", **STROKE, "color": [len(arrivals) % 256, 90, 30]})

    with serving(answer) as server, tempfile.TemporaryDirectory() as out:
        command = f"-m sketchenv eval Easel-Spatial-v0 --agent openai:m --base-url {server.url} --out {out}"
        command += f" --set split=train --set budget={BUDGET} --limit {episodes} --concurrency {CONCURRENCY}"
        process = subprocess.Popen([sys.executable, *command.split()], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    rate = len(arrivals) / (arrivals[-1] + LATENCY - arrivals[0])
    return rate / (CONCURRENCY / LATENCY), usage.ru_maxrss / 1024


if __name__ == "__main__":
    for episodes in (64, 192):
        share, memory = measure(episodes)
        print(f"{episodes} episodes: {share:.0%} of the ideal rate, peak memory {memory:.0f} MB")
