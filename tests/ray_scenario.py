"""Run by test_ray.py, inside a network namespace that has only loopback."""

import os
import signal
import socket
import sys
import threading
import time
from pathlib import Path

import ray
from model_server import serving

from sketchenv.datasets.build import build_dataset
from sketchenv.datasets.settings import DatasetSettings
from sketchenv.evaluation import evaluate
from sketchenv.studies.grid import read_study
from sketchenv.studies.running import run_cells


def kill_a_busy_worker(out):
    """Waits until the job has begun to write."""
    while not any(out.glob("episodes/*/*/3.png")):
        time.sleep(0.01)
    for process in Path("/proc").glob("[0-9]*"):
        try:
            is_ours = (process / "ns/net").readlink() == Path("/proc/self/ns/net").readlink()
            if is_ours and (process / "cmdline").read_bytes().startswith(b"ray::_run"):
                os.kill(int(process.name), signal.SIGKILL)
                return print("killed a worker", flush=True)
        except OSError:
            continue
    return None


if __name__ == "__main__":
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
    out = Path(sys.argv[1])
    address = ray.init(num_cpus=2, include_dashboard=False, object_store_memory=10**8).address_info["address"]
    threading.Thread(target=kill_a_busy_worker, args=[out / "data"], daemon=True).start()
    build_dataset(out / "data", DatasetSettings(count=4, effort=0.3, options={"size": 32}), ray=address)
    evaluate("visuothink", "expert", out / "expert", limit=2, ray=address)
    run_cells(read_study(out / "study.toml"), out / "study", ray=address)
    with serving(lambda request: "Hmm.") as server:
        model = {"base_url": server.url}
        evaluate("visuothink", "openai:m", out / "model", limit=2, model=model, max_calls=13, ray=address)
        print(server.count, "calls")
