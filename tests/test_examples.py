import subprocess
import sys

import pytest
from helpers import TESTS


@pytest.mark.parametrize(
    ("example", "length", "prints"),
    [
        ("train_loop", 8, "wrote train_loop.png"),
        ("sb3_ppo", 1, "wrote sb3_ppo.png"),
        ("batched_env", 0, "NativeVectorEnv equals SyncVectorEnv"),
        ("custom_reward", 0, "earns as much as"),
    ],
)
def test_an_example_runs(tmp_path, example, length, prints):
    command = [sys.executable, TESTS.parent / "examples" / f"{example}.py", str(length)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert prints in done.stdout, done.stderr
