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

from sketchenv.core import Episode, SketchEnv
from sketchenv.core.env import ENDLESS
from sketchenv.evaluation.desk import Desk
from sketchenv.evaluation.folder import RunError
from sketchenv.evaluation.settings import make_env
from sketchenv.evaluation.workers import run_jobs
from sketchenv.models import connect
from sketchenv.training.data import pool
from sketchenv.training.data.samples import Demonstration
from sketchenv.training.data.settings import SHARD, DatasetSettings, folder_of
from sketchenv.util.extras import require
from sketchenv.util.secrets import without_credentials
from sketchenv.version import __version__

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
    on_progress: Callable[[int, int], None] = lambda episodes, total: None,
) -> Counter[str]:
    """Returns the number of samples in each part. `model` holds the rationale model's connection options."""
    settings = DatasetSettings.model_validate_json(settings.model_dump_json())
    if settings.options.get("split", "train") != "train":
        raise ValueError("a dataset is made from the training split only")
    if settings.env_id is None and "budget" in settings.options:
        raise ValueError(f"EASEL-Data has {EASEL_STROKES} strokes a reference: for another budget, name an env")
    if model and not settings.rationale_model:
        raise ValueError(f"{', '.join(model)}: only a rationale model takes this")
    if settings.chat.get("native_tools"):
        raise ValueError("a sample describes its tools in its prompt: leave out native_tools")
    if minari:
        require("minari", "minari", "h5py")
    own = {} if settings.env_id else {"budget": EASEL_STROKES}
    env = make_env(settings.env_id or EASEL_ENV, {"split": "train", **settings.options, **own})
    if env.num_tasks and settings.count > env.num_tasks:
        raise ValueError(f"the count is {settings.count}, but there are only {env.num_tasks} of your own tasks")
    explainer = connect(settings.rationale_model, **(model or {})) if settings.rationale_model else None

    desk = Desk(out)
    with desk.lock():
        _claim(desk, settings)
        jobs = _jobs(desk, settings, env, explainer, lambda: on_progress(1, settings.count))
        run_jobs(jobs, desk, workers, ray, lambda amount: on_progress(amount, settings.count))
        counts = _gather(desk, settings)
        if settings.dialect == "llama-factory":
            _describe_for_llama_factory(desk, list(counts))
        card = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), trim_blocks=True).get_template(
            "card.md"
        )
        desk.replace("README.md", card.render(settings=settings, counts=counts, version=__version__).encode())
        if minari:
            from sketchenv.training.data.minari_export import export_minari

            export_minari(desk.path, _episode_files(desk, settings))
    return counts


def _claim(desk: Desk, settings: DatasetSettings) -> None:
    if (file := desk.path / "dataset.json").exists():
        stored, mine = without_credentials(json.loads(file.read_bytes())), without_credentials(settings.model_dump())
        changed = [f"{key} was {stored.get(key)!r}" for key in mine if key != "count" and mine[key] != stored.get(key)]
        changed += [f"count was {stored['count']}"] * (settings.count < stored["count"])
        if changed and any(desk.path.glob("*/*/*")):
            raise RunError(f"{desk.path} was made with other settings: {'; '.join(changed)}. Use another --out")
    elif taken := [path.name for path in desk.path.iterdir() if not path.name.startswith(".")]:
        raise RunError(f"{desk.path} is not a dataset, and already holds {taken[0]}")
    desk.replace(
        "dataset.json", json.dumps(without_credentials(settings.model_dump()), indent=1, ensure_ascii=False).encode()
    )


def _jobs(
    desk: Desk, settings: DatasetSettings, env: SketchEnv, explainer: Any, on_done: Callable[[], None]
) -> Iterator[Demonstration]:
    """Tasks are read here and travel with the job, one at a time."""
    for number in range(settings.count):
        home = desk.path / folder_of(number)
        is_done = (home / "samples.json").exists()
        if env.num_tasks:
            if not is_done:
                env.reset(options={"task": number})
            elif not Episode.load(home / "episode.jsonl").reset_to_task(env, number):
                raise RunError(f"your task {number} has changed since {desk.path} recorded it. Use another --out")
            if "reference" in env.problem and pool.is_test_picture(env.problem["reference"]):
                log.warning("Your picture number %d is one of the test pictures, and is left out.", number)
                is_done = True
        elif not is_done and settings.env_id:
            env.reset(options={"task": int(Random(f"{settings.seed}/task/{number}").random() * ENDLESS)})
        elif not is_done:
            env.reset(options={"reference": pool.generated_reference(settings.seed, number, env.shape)})
        if is_done:
            on_done()
        else:
            yield Demonstration(settings, number, copy.deepcopy(env), explainer)


def _episode_files(desk: Desk, settings: DatasetSettings, first: int = 0, count: int | None = None) -> Iterator[Path]:
    numbers = range(first, min(settings.count, first + (count or settings.count)))
    return (file for number in numbers if (file := desk.path / folder_of(number) / "episode.jsonl").exists())


def _gather(desk: Desk, settings: DatasetSettings) -> Counter[str]:
    """Join each shard's samples in order, whichever worker made them."""
    counts: Counter[str] = Counter()
    for first in range(0, settings.count, SHARD):
        lines: dict[str, list[str]] = {}
        for file in _episode_files(desk, settings, first, SHARD):
            for part, samples in json.loads(file.with_name("samples.json").read_bytes()).items():
                lines.setdefault(part, []).extend(json.dumps(sample) + "\n" for sample in samples)
        for part, own in lines.items():
            desk.replace(f"{part}-{first // SHARD:05}.jsonl", "".join(own).encode())
            counts[part] += len(own)
    return counts


def _describe_for_llama_factory(desk: Desk, parts: list[str]) -> None:
    """LLaMA-Factory finds a dataset through dataset_info.json, as one file."""
    roles = {"user_tag": "user", "assistant_tag": "assistant", "system_tag": "system"}
    layout = {
        "formatting": "sharegpt",
        "columns": {"messages": "messages", "images": "images"},
        "tags": {"role_tag": "role", "content_tag": "content", **roles},
    }
    for part in parts:
        desk.replace(f"{part}.jsonl", (shard.read_bytes() for shard in sorted(desk.path.glob(f"{part}-*.jsonl"))))
    described = {part: {"file_name": f"{part}.jsonl", **layout} for part in parts}
    desk.replace("dataset_info.json", json.dumps(described, indent=1).encode())
