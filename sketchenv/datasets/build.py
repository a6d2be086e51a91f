"""Builds a dataset, or continues one."""

import copy
import json
import logging
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from typing import Any

import jinja2

from sketchenv.chat.options import ChatOptions
from sketchenv.core import SketchEnv
from sketchenv.core.tasks import ENDLESS
from sketchenv.datasets.references import generated_reference, is_test_picture
from sketchenv.datasets.samples import Demonstration
from sketchenv.datasets.settings import SHARD, DatasetSettings, folder_of
from sketchenv.models import check_writes_text, connect
from sketchenv.records.episode import Episode
from sketchenv.runs.context import RunContext
from sketchenv.runs.resuming import RunError, require_same_settings
from sketchenv.runs.tasks import make_env
from sketchenv.runs.workers import run_jobs
from sketchenv.util.extras import require
from sketchenv.util.progress import Progress, no_progress
from sketchenv.util.secrets import without_credentials
from sketchenv.version import __version__
from sketchenv.wrappers import ChatWrapper

EASEL_ENV, EASEL_STROKES = "Easel-Natural-v0", 250
log = logging.getLogger("sketchenv")


def build_dataset(
    out: Path | str,
    settings: DatasetSettings,
    *,
    minari: bool = False,
    model: dict[str, Any] | None = None,
    workers: int | None = None,
    ray: str | None = None,
    on_progress: Progress = no_progress,
) -> Counter[str]:
    """Make the dataset that `settings` describe in the folder `out`, or continue it. Returns the samples in each part.

    `minari` also writes it for Minari, and `model` holds the rationale model's connection options. `workers` jobs run
    at once, on the cluster at the address `ray` if that is given.
    """
    settings = DatasetSettings.model_validate_json(settings.model_dump_json())
    _check_request(settings, minari, model)
    own = {} if settings.env_id else {"budget": EASEL_STROKES}
    env = make_env(settings.env_id or EASEL_ENV, {"split": "train", **settings.options, **own})
    if env.num_tasks and settings.count > env.num_tasks:
        raise ValueError(f"the count is {settings.count}, but there are only {env.num_tasks} of your own tasks")
    turns = ChatWrapper(env, **settings.chat).turns
    explainer = connect(settings.rationale_model, **(model or {})) if settings.rationale_model else None

    context = RunContext(out)
    with context.lock():
        _claim(context, settings)
        jobs = _jobs(context, settings, env, explainer, lambda: on_progress(1, settings.count))
        run_jobs(jobs, context, workers, ray, lambda amount: on_progress(amount, settings.count))
        counts = _gather(context, settings)
        if settings.dialect == "llama-factory":
            _describe_for_llama_factory(context, list(counts))
        templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), trim_blocks=True)
        card = templates.get_template("card.md").render(
            settings=settings, turns=turns, counts=counts, version=__version__
        )
        context.replace("README.md", card.encode())
        if minari:
            from sketchenv.datasets.minari_export import export_minari

            export_minari(context.path, _episode_files(context, settings))
    return counts


def _check_request(settings: DatasetSettings, minari: bool, model: dict[str, Any] | None) -> None:
    if settings.options.get("split", "train") != "train":
        raise ValueError("a dataset is made from the training split only")
    if settings.env_id is None and "budget" in settings.options:
        raise ValueError(f"EASEL-Data has {EASEL_STROKES} strokes a reference: for another budget, name an env")
    chat = ChatOptions.read(settings.chat)
    if settings.env_id is None and ((chat.calls or 1) > 1 or chat.turns):
        raise ValueError("EASEL-Data samples single strokes by their numbers: for calls or turns, name an env")
    if model and not settings.rationale_model:
        raise ValueError(f"{', '.join(model)}: only a rationale model takes this")
    check_writes_text(settings.rationale_model or "", "give rationales")
    if settings.chat.get("native_tools"):
        raise ValueError("a sample describes its tools in its prompt: leave out native_tools")
    if minari and settings.options.get("actions") == "pen":
        raise ValueError("the expert's demonstrations are whole strokes: for --minari, leave out actions=pen")
    if minari:
        require("minari", "minari", "h5py")


def _claim(context: RunContext, settings: DatasetSettings) -> None:
    file = context.path / "dataset.json"
    if file.exists():
        stored = json.loads(file.read_bytes())
        count = stored.pop("count")  # which may grow
        if any(context.path.glob("*/*/*")):
            conflicts = [f"count was {count}"] if settings.count < count else []
            require_same_settings(context.path, stored, settings.model_dump(), conflicts)
    elif taken := [path.name for path in context.path.iterdir() if not path.name.startswith(".")]:
        raise RunError(f"{context.path} is not a dataset, and already holds {taken[0]}")
    storable = without_credentials(settings.model_dump())
    context.replace("dataset.json", json.dumps(storable, indent=1, ensure_ascii=False).encode())


def _jobs(
    context: RunContext, settings: DatasetSettings, env: SketchEnv, explainer: Any, on_done: Callable[[], None]
) -> Iterator[Demonstration]:
    """Tasks are read here and travel with the job, one at a time."""
    for number in range(settings.count):
        home = context.path / folder_of(number)
        is_done = (home / "samples.json").exists()
        if env.num_tasks:
            if not is_done:
                env.reset(options={"task": number})
            elif not Episode.load(home / "episode.jsonl").reset_to_task(env, number):
                raise RunError(f"your task {number} has changed since {context.path} recorded it. Use another --out")
            if "reference" in env.problem and is_test_picture(env.problem["reference"]):
                log.warning("Your picture number %d is one of the test pictures, and is left out.", number)
                is_done = True
        elif not is_done and (settings.env_id or "references" in settings.options):
            rng = Random(f"{settings.seed}/task/{number}")
            env.reset(options={"task": int(rng.random() * ENDLESS)})
        elif not is_done:
            env.reset(options={"reference": generated_reference(settings.seed, number, env.shape)})
        if is_done:
            on_done()
        else:
            yield Demonstration(settings, number, copy.deepcopy(env), explainer)


def _episode_files(
    context: RunContext, settings: DatasetSettings, first: int = 0, count: int | None = None
) -> Iterator[Path]:
    numbers = range(first, min(settings.count, first + (count or settings.count)))
    files = (context.path / folder_of(number) / "episode.jsonl" for number in numbers)
    return (file for file in files if file.exists())


def _gather(context: RunContext, settings: DatasetSettings) -> Counter[str]:
    """Join each shard's samples in order, whichever worker made them."""
    counts: Counter[str] = Counter()
    for first in range(0, settings.count, SHARD):
        lines: dict[str, list[str]] = {}
        for file in _episode_files(context, settings, first, SHARD):
            for part, samples in json.loads(file.with_name("samples.json").read_bytes()).items():
                lines.setdefault(part, []).extend(json.dumps(sample) + "\n" for sample in samples)
        for part, own in lines.items():
            context.replace(f"{part}-{first // SHARD:05}.jsonl", "".join(own).encode())
            counts[part] += len(own)
    return counts


def _describe_for_llama_factory(context: RunContext, parts: list[str]) -> None:
    """LLaMA-Factory finds a dataset through dataset_info.json, as one file."""
    roles = {"user_tag": "user", "assistant_tag": "assistant", "system_tag": "system"}
    layout = {
        "formatting": "sharegpt",
        "columns": {"messages": "messages", "images": "images"},
        "tags": {"role_tag": "role", "content_tag": "content", **roles},
    }
    for part in parts:
        context.replace(f"{part}.jsonl", (shard.read_bytes() for shard in sorted(context.path.glob(f"{part}-*.jsonl"))))
    described = {part: {"file_name": f"{part}.jsonl", **layout} for part in parts}
    context.write_json("dataset_info.json", described)
