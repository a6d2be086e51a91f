"""Reads a study's TOML file, of either kind. docs/studies.md describes it."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ValidationError

from sketchenv.core.task_files import read_text
from sketchenv.util.options import problems_of

MAX_RUNS = 10_000


def _fits_a_folder(name: str) -> str:
    if not re.fullmatch(r"\w[\w .+=-]{0,63}", name):
        raise ValueError("a name becomes a folder's, so it has up to 64 letters, digits, spaces and any of . + = - _")
    return name


Name = Annotated[str, AfterValidator(_fits_a_folder)]
OneOrMore = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
Study = TypeVar("Study", bound=BaseModel)


def read_toml(file: Path) -> dict[str, Any]:
    """The contents of a TOML `file`, or a ValueError that names it."""
    try:
        return tomllib.loads(read_text(file))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ValueError(f"{file} is not TOML: {error}") from error


def evaluates_models(file: Path) -> bool:
    """Whether a study's `file` is one of models, and not one of training runs. Raises ValueError if it is neither."""
    keys = read_toml(file).keys()
    if not keys & {"models", "algos", "variants"}:
        raise ValueError(f"{file} needs models to evaluate, or else envs, algos, and steps or minutes to train")
    return "models" in keys


def read_as(kind: type[Study], file: Path, inner: type[BaseModel]) -> Study:
    """A study's `file`, checked against the class `kind`. `inner` is the class of its named tables."""
    try:
        return kind(**read_toml(file))
    except ValidationError as error:
        unknown = [each["loc"] for each in error.errors() if each["type"] == "extra_forbidden"]
        keys = (inner if unknown and len(unknown[0]) > 1 else kind).model_fields
        hint = f". The keys are {', '.join(keys)}; an env's options go in set" if unknown else ""
        raise ValueError(f"{file}: {problems_of(error)}{hint}") from error
