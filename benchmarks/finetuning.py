"""Do pictures teach? A tiny model learns navigation from demonstrations and then by GRPO, once seeing and once blind.

The two run side by side, on a core each. The same command continues them. docs/finetuning.md has the results.
"""

import argparse
import concurrent.futures
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from sketchenv.evaluation.statistics import paired_p_value
from sketchenv.runs.folder import RunFolder

ENV = "VisuoThink-Navigation-v0"
TASK = ["--set", "level=2", "--set", "size=72"]
REWARD = 'reward={"score": 1, "closeness": 0.5, "refusals": -0.1}'


def sketchenv(*arguments: object) -> float:
    """Run a command on one core, and return its minutes."""
    start, command = time.monotonic(), [sys.executable, "-m", "sketchenv", *map(str, arguments)]
    done = subprocess.run(command, env={**os.environ, "OMP_NUM_THREADS": "1"}, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr[-2000:])
    return (time.monotonic() - start) / 60


def scores(agent: str, out: Path, *flags: str) -> list[float]:
    sketchenv("eval", ENV, *TASK, "--agent", agent, "--out", out, *flags)
    folder = RunFolder(out)
    return [folder.episode(*key).metrics["score"] for key in folder.settings().episodes()]


def learn(home: Path, chat: list[str], seed: int) -> dict[str, list[float]]:
    """After each stage, the score on each test task."""
    data, tiny = home / "data", ["--preset", "tiny", "--hyper", f"seed={seed}"]
    stages = {
        "demonstrations": [data],
        "then GRPO": ["--algo", "grpo", "--env", ENV, *TASK, *chat, "--set", REWARD, "--init", home / "demonstrations"],
    }
    if not chat:
        stages["untrained"] = [data, "--hyper", "steps=[1,1]", "--hyper", "learning_rates=[0,0]"]
        stages["demonstrations for longer"] = [data, "--hyper", "steps=[1500,1]"]
    minutes = sketchenv("dataset", "--env", ENV, *TASK, *chat, "--count", 12_000, "--workers", 1, "--out", data)
    print(f"{home.name}, the dataset: {minutes:.1f} minutes", flush=True)
    results = {}
    for name, arguments in stages.items():
        run = home / name.replace(" ", "-")
        minutes = sketchenv("finetune", *arguments, *tiny, "--out", run)
        results[name] = scores(f"transformers:{run / 'model'}", run / "test", *chat, "--max-tokens", "16")
        print(
            f"{home.name}, {name}: {sum(results[name]):.0f} of {len(results[name])}, {minutes:.1f} minutes", flush=True
        )
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    arguments, start = parser.parse_args(), time.monotonic()
    shortcut = scores("shortcut", arguments.out / "shortcut")
    print(f"shortcut: {sum(shortcut):.0f} of {len(shortcut)}", flush=True)
    arms = {"seeing": [], "blind": ["--chat", "blind=true"]}
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        seeing, blind = pool.map(lambda name: learn(arguments.out / name, arms[name], arguments.seed), arms)
    for name, first, second in [
        ("GRPO against demonstrations", seeing["then GRPO"], seeing["demonstrations"]),
        ("seeing against blind, after GRPO", seeing["then GRPO"], blind["then GRPO"]),
    ]:
        differences = np.subtract(first, second).tolist()
        won, lost = differences.count(1), differences.count(-1)
        print(f"{name}: {won} tasks won and {lost} lost, p = {paired_p_value(differences):.2g}")
    print(f"{(time.monotonic() - start) / 60:.0f} minutes in all")


if __name__ == "__main__":
    main()
