"""Adds the ids that stored/rollouts.json lacks. It never rewrites one: a change of rules is a new version."""

import json

import gymnasium as gym
import numpy as np
from helpers import ENV_IDS, TESTS, digest, rollout

if __name__ == "__main__":
    path = TESTS / "stored" / "rollouts.json"
    stored = json.loads(path.read_text())
    for env_id in (env_id for env_id in ENV_IDS if env_id not in stored):
        env = gym.make(env_id, split="test")
        tasks = [digest([env.reset(options={"task": task})[0]]) for task in range(env.num_tasks)]
        stored[env_id] = {
            "tasks": digest([{"all": np.array(tasks, "S")}]),
            "rollout": rollout(env_id, task=0, split="test"),
        }
    path.write_text(json.dumps(stored, indent=2) + "\n")
