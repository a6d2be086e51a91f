"""`sketchenv list`."""

from typing import cast

import gymnasium as gym

from sketchenv.cli.display import print_table
from sketchenv.core.levels import LevelledEnv
from sketchenv.envs import SUITES
from sketchenv.runs.protocols import PRESENT_VERSIONS, PROTOCOLS


def list_envs() -> None:
    """List the envs, with their suites and default settings."""
    rows = []
    for suite, env_ids in SUITES.items():
        for env_id in env_ids:
            env = cast(LevelledEnv, gym.make(env_id, split="test"))
            tools = ", ".join(tool.name for tool in env.tools)
            levels = f"{env.level} of {env.levels[0]}-{env.levels[-1]}"
            rows.append((env_id, suite, levels, env.num_tasks, "{}x{}".format(*env.shape), env.budget, tools))
    print_table(("Id", "Suite", "Level", "Test tasks", "Size", "Budget", "Tools"), rows)
    print("The suite `all` is every env as above, and `hard` is every env at its top level, with pad=tools.")
    for name, version in PRESENT_VERSIONS.items():
        print(f"\nThe suite `{name}` is a fixed protocol, at present `{version}`:")
        print_table(
            ("Id", "Level", "Tasks", "Turns", "Moves a turn", "Zoom"),
            (
                (env_id, row.level, row.tasks, row.turns, row.calls, "yes" if row.zoom else "no")
                for env_id, row in PROTOCOLS[version].items()
            ),
        )
