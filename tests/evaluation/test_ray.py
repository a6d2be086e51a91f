"""A real Ray instance. Starting one probes cloud metadata addresses, so it gets a private HOME whose cluster file
prevents that, and a network namespace with nothing but loopback.
"""

import json
import os
import shutil
import subprocess
import sys

import platformdirs
import pytest
from helpers import TESTS, TINY_STUDY, folder_bytes

from sketchenv.datasets.build import build_dataset
from sketchenv.datasets.settings import DatasetSettings
from sketchenv.evaluation import evaluate
from sketchenv.studies.grid import read_study
from sketchenv.studies.running import run_cells

ISOLATED = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def test_ray_gives_the_bytes_of_a_local_run_even_when_a_worker_is_killed(tmp_path):
    can_isolate = shutil.which("unshare") and subprocess.run([*ISOLATED, "true"]).returncode == 0
    if not can_isolate and not os.environ.get("CI"):
        pytest.skip("needs unshare, ip and network namespaces")
    build_dataset(tmp_path / "local", DatasetSettings(count=4, effort=0.3, options={"size": 32}))
    local = evaluate("visuothink", "expert", tmp_path / "local-expert", limit=2)["all"]
    (tmp_path / "study.toml").write_text(TINY_STUDY)
    (local_run,) = run_cells(read_study(tmp_path / "study.toml"), tmp_path / "local-study")

    (tmp_path / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
    variables = {"HOME": str(tmp_path), "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    variables["NUMBA_CACHE_DIR"] = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("sketchenv")
    command = [*ISOLATED, sys.executable, TESTS / "ray_scenario.py", tmp_path]
    done = subprocess.run(command, env={**os.environ, **variables}, capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stderr[-3000:]
    assert all(line in done.stdout for line in ("killed a worker", "13 calls"))
    assert folder_bytes(tmp_path / "data") == folder_bytes(tmp_path / "local")
    assert json.loads((tmp_path / "expert" / "summary.json").read_text())["all"]["figures"] == local["figures"]
    assert json.loads((tmp_path / "model" / "summary.json").read_text())["all"]["calls"] == 13
    for name in ("curve.json", "scores.json"):  # the second holds a digest of the weights
        assert next(tmp_path.glob(f"study/*/*/*/{name}")).read_bytes() == (local_run / name).read_bytes()
