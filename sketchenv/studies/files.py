"""Reads a study's TOML file, of either kind. docs/studies.md describes it."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, StringConstraints, ValidationError

from sketchenv.core.task_files import read_text

MAX_RUNS = 10_000
Name = Annotated[str, StringConstraints(pattern=r"^\w[\w .+=-]{0,63}$")]  # it becomes part of a folder's name
OneOrMore = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
Study = TypeVar("Study", bound=BaseModel)


def read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(file))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ValueError(f"{file} is not TOML: {error}") from error


def read_as(kind: type[Study], file: Path) -> Study:
    try:
        return kind(**read_toml(file))
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        raise ValueError(
            f"{file}: {'; '.join(problems)}. The keys are {', '.join(kind.model_fields)}; an env's options go in set"
        ) from error
