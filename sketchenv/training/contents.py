"""Names an env's pictures and tasks by their content, whatever their path, their split or the canvas's size."""

from collections.abc import Iterable

from sketchenv.core import SketchEnv
from sketchenv.core.levels import LevelledEnv
from sketchenv.core.tasks import name_of

OWN_DATA = frozenset({"references", "tasks", "words"})  # the options that bring it


def all_contents(env: SketchEnv) -> list[str]:
    """A name for each picture or task that an env deals from. Endless generated ones have none."""
    if isinstance(env, LevelledEnv) and env.plays_its_source and (stock := env.problem_source.stock(env.shape)):
        return stock
    return [name for names in contents_of(env, range(env.num_tasks or 0)) for name in names]


def contents_of(env: SketchEnv, tasks: Iterable[int]) -> list[list[str]]:
    """The names of what each of the `tasks` is made from. A collage has four."""
    if isinstance(env, LevelledEnv) and env.plays_its_source:
        return [env.problem_source.names(*env.locate_task(task), env.shape) for task in tasks]
    return [[name_of(env._generate(task))] for task in tasks]
