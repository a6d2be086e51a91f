"""Reads a study's file as evaluations: a run for each model, method, suite and level."""

import itertools
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field, ValidationError

from sketchenv.agents.factory import Method
from sketchenv.agents.image_model import CHAT_OPTIONS
from sketchenv.core.task_files import read_if_named
from sketchenv.envs import SUITES
from sketchenv.evaluation.plans import LISTED, RunPlan, plan_run
from sketchenv.models import decisive_options, is_image_model, is_model
from sketchenv.models.connection import Connection
from sketchenv.models.image_requests import IMAGE_FIELDS
from sketchenv.models.prices import listed_price
from sketchenv.runs.folder import RunFolder, folder_name, runs_in
from sketchenv.runs.protocols import protocol_of
from sketchenv.runs.settings import RunSettings, without_level
from sketchenv.runs.suites import envs_of, unused_options
from sketchenv.studies.files import MAX_RUNS, Name, OneOrMore, read_as
from sketchenv.util.options import problems_of

TABLES = ("set", "chat", "search", "extra")  # in which a model's own add to the file's


class Shared(Connection):
    """What the file can say for every model, and a model for itself."""

    model_config = ConfigDict(strict=True)

    suites: Annotated[list[str], OneOrMore] = Field(default=[])
    envs: Annotated[list[str], OneOrMore] = Field(default=[])
    levels: Annotated[list[int], OneOrMore] = Field(default=[])
    methods: Annotated[list[Method], OneOrMore] = Field(default=["interleaved"], min_length=1)
    limit: Annotated[int, Field(ge=1)] | None = None
    repeats: Annotated[int, Field(ge=1)] = 1
    seed: int = 0
    set: dict[str, Any] = Field(default={})
    chat: dict[str, Any] = Field(default={})
    search: dict[str, Any] = Field(default={})
    price: list[float] | str | None = None


class ModelTable(Shared):
    """One model's table in the file."""

    agent: str
    agent_set: dict[str, Any] = Field(default={})


def _as_tables(models: Any) -> Any:
    """A model with no options of its own can be a name in a list, or a key with its agent as the value."""
    if isinstance(models, str):
        models = [models]
    if isinstance(models, list) and all(isinstance(agent, str) for agent in models):
        named = {re.sub(r"[^\w.-]+", "-", agent)[:64]: agent for agent in models}
        if len(named) < len({*models}):
            raise ValueError("two of these differ only in their signs: name each in a table of its own")
        models = named
    if isinstance(models, dict):
        if lacking := [name for name, each in models.items() if isinstance(each, dict) and "agent" not in each]:
            raise ValueError(f"{lacking[0]} has no agent. If its name holds a dot, put the name in quotes")
        return {name: {"agent": each} if isinstance(each, str) else each for name, each in models.items()}
    raise ValueError("write a list of agents, or a table [models.NAME] for each")


class ModelStudy(Shared):
    """A file that describes evaluations."""

    models: Annotated[dict[Name, ModelTable], BeforeValidator(_as_tables), Field(min_length=1)]


def plan_study(file: Path, out: Path, price: str | None = None, **overrides: int) -> list[RunPlan]:
    """The checked runs that a study's `file` asks for, under `out`.

    `price` is for the models that have none, in the file or the table. `overrides` are a `limit` and `repeats`.
    """
    study = read_as(ModelStudy, file, ModelTable)
    runs: dict[str, tuple[str, dict[str, Any]]] = {}
    suites_of_all = _suites_of_all(out)
    for name, own in study.models.items():
        model = _laid_over(study, own).model_copy(update=overrides)
        if not (model.suites or model.envs):
            raise ValueError(f"{file} needs suites or envs, for the model {name}")
        if model.price is None:
            model = model.model_copy(update={"price": LISTED if _is_listed(model) else price})
        for folder, settings in _runs_of(name, model, suites_of_all):
            if folder.casefold() in runs:
                raise ValueError(f"{file}: two different runs would share the folder {folder}: rename one")
            if len(runs) == MAX_RUNS:
                raise ValueError(f"{file} has over {MAX_RUNS:,} runs")
            runs[folder.casefold()] = folder, settings
    plans = [_plan(out, *run) for run in runs.values()]
    _refuse_to_pay_twice(plans, out)
    return plans


def _suites_of_all(out: Path) -> list[str]:
    """What `all` held when the study in `out` began. A suite that came later joins it only if the file names it."""
    begun = [settings for path in runs_in(out) if (settings := RunFolder(path).begun())]
    return [suite for suite in SUITES if all(suite in settings.suites_of_all for settings in begun)]


def _is_listed(model: ModelTable) -> bool:
    if not is_model(model.agent):
        return False
    return bool(listed_price(model.agent, decisive_options(model.agent, {"base_url": model.base_url})["server"]))


def _plan(out: Path, folder: str, settings: dict[str, Any]) -> RunPlan:
    try:
        return plan_run(out=out / folder, **settings)
    except ValidationError as error:
        raise ValueError(f"{folder}: {problems_of(error)}") from error
    except ValueError as error:
        raise ValueError(f"{folder}: {error}") from error


def _refuse_to_pay_twice(plans: list[RunPlan], out: Path) -> None:
    """As when a file has put an env's suite in its place, or names the level that it used to leave to the default."""
    dropped = set(runs_in(out)) - {plan.out for plan in plans}
    begun = [RunFolder(path) for path in dropped if any(path.glob("episodes/*/*.jsonl"))]
    played = {subject: folder.path for folder in begun for subject in _subjects(folder.settings())}
    for plan in plans:
        if again := min(_subjects(plan.settings) & played.keys(), default=None):
            raise ValueError(
                f"{played[again]} has already played {again[1]}, and {plan.out} would play it again. "
                f"Name it in the file as before, or move that folder out of {out}"
            )


def _subjects(settings: RunSettings) -> set[tuple[str, str, int, str]]:
    """A run's row, with each of its envs and levels and their other options."""
    subjects = set()
    for env_id, levels in settings.levels.items():
        others = without_level(settings.options_of(env_id))
        subjects |= {(settings.name, env_id, level, json.dumps(others, sort_keys=True)) for level in levels}
    return subjects


def _laid_over(study: ModelStudy, own: ModelTable) -> ModelTable:
    """What the file says of prompts, methods and servers is not meant for an agent that is no language model."""
    shared = study.model_dump(exclude={"models"}, exclude_unset=True)
    if not is_model(own.agent):
        shared = {key: shared[key] for key in shared.keys() - {"methods", "search", *Connection.model_fields}}
        if ":" not in own.agent or own.agent.startswith("policy:"):  # a user's class may read a conversation
            shared.pop("chat", None)
    if is_image_model(own.agent):
        shared = _for_image_model(shared)
    changes = own.model_dump(exclude_unset=True)
    if changes.keys() & {"suites", "envs"}:
        changes = {"suites": [], "envs": []} | changes
    tables = {key: shared.get(key, {}) | changes.get(key, {}) for key in TABLES}
    return ModelTable(**(shared | changes | tables))


def _for_image_model(shared: dict[str, Any]) -> dict[str, Any]:
    """What the file says for every model, less what concerns only those that write text."""
    kept = {key: shared[key] for key in shared.keys() - {"methods", "search", "max_tokens", "temperature"}}
    for table, names in (("chat", CHAT_OPTIONS), ("extra", IMAGE_FIELDS)):
        kept[table] = {name: value for name, value in shared.get(table, {}).items() if name in names}
    return kept


def _runs_of(name: str, model: ModelTable, suites_of_all: Sequence[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each run's folder within the study's, and its settings for `plan_run`."""
    if model.levels and "level" in model.set:
        raise ValueError(f"{name} has both levels and set.level: leave one out")
    given = model.model_dump(include=set(Connection.model_fields), exclude_unset=True)
    connection = {key: value for key, value in given.items() if value != {}}
    chat = {key: read_if_named(value) for key, value in model.chat.items()}
    targets = _targets(model, suites_of_all)
    options = _options_by_target(targets, model.set)
    for method, target in itertools.product(dict.fromkeys(model.methods), targets):
        row = name if method == "interleaved" else f"{name}-{method}"
        takes_levels = model.levels and target != "hard" and not protocol_of(target)
        for level in dict.fromkeys(model.levels) if takes_levels else [None]:
            settings = {
                "target": target,
                "agent": model.agent,
                "limit": model.limit,
                "options": options[target] if level is None else options[target] | {"level": level},
                "agent_options": model.agent_set | (model.search if method == "search" else {}),
                "chat": chat,
                "model": connection,
                "method": method,
                "repeats": model.repeats,
                "seed": model.seed,
                "price": model.price,
                "name": row,
            }
            suffix = "" if level is None else f"-level-{level}"
            yield f"{row}/{folder_name(target)}{suffix}", settings


def _options_by_target(targets: list[str], options: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Each target is a run of its own, and leaves out the options that only the others' envs have."""
    ids = {target: list(envs_of(target)) for target in targets}
    unused = unused_options([env_id for own in ids.values() for env_id in own], options)
    return {
        target: {name: value for name, value in options.items() if any(name not in unused[env_id] for env_id in own)}
        for target, own in ids.items()
    }


def _targets(model: ModelTable, suites_of_all: Sequence[str]) -> list[str]:
    """Each suite is a run of its own, so that a file can gain one, or all of them, and be continued."""
    named = [name.strip() for listed in (*model.suites, *model.envs) for name in listed.split(",")]
    targets = dict.fromkeys(
        each for name in named for each in (suites_of_all if name == "all" else [protocol_of(name) or name])
    )
    for target in targets:
        envs_of(target)
        if suite := next((suite for suite in targets if target in SUITES.get(suite, ())), None):
            raise ValueError(f"{target} is part of {suite}, and would be paid for twice: leave one out")
    return list(targets)
