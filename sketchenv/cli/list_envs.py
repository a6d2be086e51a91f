from typing import cast

import gymnasium as gym

from sketchenv.cli.display import print_table
from sketchenv.core import SketchEnv
from sketchenv.envs import SUITES


def list_envs() -> None:
    """List the envs, with their suites and default settings."""
    rows = []
    for suite, env_ids in SUITES.items():
        for env_id in env_ids:
            env = cast(SketchEnv, gym.make(env_id, split="test"))
            tools = ", ".join(tool.name for tool in env.tools)
            rows.append((env_id, suite, env.num_tasks, "{}x{}".format(*env.shape), env.budget, tools))
    print_table(("Id", "Suite", "Test tasks", "Size", "Budget", "Tools"), rows)
