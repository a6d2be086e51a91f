"""`eval` of a model, against a server that answers in 200 ms. The share of the ideal rate is one over the ratio."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import Row

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from model_server import serving

LATENCY = 0.2
STROKE = {"start": [100, 200], "control": [500, 900], "end": [800, 300], "radius": [400, 200], "opacity": [300, 500]}


def call_row(feature, concurrency, episodes, budget, flags=""):
    """The time that a call holds one of the places, from the first request to the last answer."""
    arrivals = []

    def answer(request):
        arrivals.append(time.perf_counter())
        time.sleep(LATENCY)
        return json.dumps({"tool": "brush_stroke", **STROKE, "color": [len(arrivals) % 256, 90, 30]})

    with serving(answer) as server, tempfile.TemporaryDirectory() as out:
        command = f"-m sketchenv eval Easel-Spatial-v0 --agent openai:m --base-url {server.url} --out {out} {flags}"
        command += f" --set split=train --set budget={budget} --limit {episodes} --concurrency {concurrency}"
        quiet = subprocess.DEVNULL
        process = subprocess.Popen([sys.executable, *command.split()], stdout=quiet, stderr=quiet)
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    seconds = (arrivals[-1] + LATENCY - arrivals[0]) * concurrency / len(arrivals)
    size = f"{episodes} episodes, {concurrency} at once"
    beside = f"the server's time: {LATENCY / seconds:.1%} of the ideal rate, in {usage.ru_maxrss / 1024:.0f} MB"
    return Row(feature, size, 1000 * seconds, "ms", seconds / LATENCY, beside)


def rows():
    yield call_row("A model's call", 4, 4, 16)
    yield call_row("A model's call", 32, 96, 32)
    yield call_row("A model's call, under --max-cost", 16, 16, 48, "--max-cost 1000 --price 1,1")
    yield call_row("A model's call, with its whole history", 4, 4, 32, "--chat history=32")
