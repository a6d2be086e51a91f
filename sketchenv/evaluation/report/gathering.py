"""Reads the runs of a report, and works out what their records do not hold: replays, regret, references and scales."""

import functools
import gzip
import hashlib
import itertools
import json
import logging
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import numpy as np

from sketchenv.agents.scripted import play_each
from sketchenv.core import SketchEnv
from sketchenv.core.baselines import play_expert
from sketchenv.core.ids import SUCCESSORS
from sketchenv.core.judge import NO_JUDGE
from sketchenv.evaluation.figures import figures, review_of, score_curve
from sketchenv.evaluation.regrets import Regret, regret, regret_against
from sketchenv.evaluation.report.anchors import Scores, set_anchors
from sketchenv.evaluation.report.blobs import Blobs
from sketchenv.evaluation.report.entries import EnvPart, Played, References, ReportedRun, empty_parts, identity
from sketchenv.evaluation.report.expert_paintings import stored_moves
from sketchenv.evaluation.report.replays import pack
from sketchenv.evaluation.results import EpisodeResult, read_results
from sketchenv.records.episode import Episode, Header, Step
from sketchenv.runs.context import RunContext
from sketchenv.runs.folder import RunFolder
from sketchenv.runs.settings import RunSettings
from sketchenv.runs.suites import suite_of
from sketchenv.runs.tasks import episode_seed
from sketchenv.runs.workers import Job, run_jobs
from sketchenv.session import Session
from sketchenv.util.progress import Progress
from sketchenv.version import __version__

RegretSteps = Literal["sample", "all", "none"]  # "sample" is all of them too, unless the expert is slow
CURVE_POINTS = 51
REPLAYED = ("expert", "shortcut")  # the references that an episode can be watched beside
log = logging.getLogger("sketchenv")
MEMO_FILE = ".report-cache"


class Gathering:
    """Collects the `runs`, `references` and `blobs` of the report that will be written into `out`."""

    def __init__(self, out: RunFolder, regret_steps: RegretSteps) -> None:
        self.runs: list[ReportedRun] = []
        self.references, self.blobs = References(), Blobs()
        self._out, self._memo, self._regret_steps = out, Memo(out), regret_steps
        self._failed_experts: set[str] = set()
        self._samples: dict[tuple[int, str], tuple[EnvPart, Episode]] = {}  # a finished episode, by run and env
        self._split_scores: dict[str, Scores] = {}  # of the references, on test tasks that no run played

    def read(self, folders: Sequence[RunFolder], on_progress: Progress) -> None:
        """Read the runs in these `folders`, and play the expert and the controls on their tasks."""
        total = sum(len(list(folder.settings().episodes())) for folder in folders)
        context = RunContext(self._out.path)
        try:
            run_jobs(self._jobs(folders, context), context, None, None, lambda done: on_progress(done, total))
            for part, sample in self._samples.values():
                set_anchors(part, sample, functools.partial(self._scores_on, part.env_id))
        finally:
            self._memo.save()
        on_progress(context.collect_progress(), total)

    def _jobs(self, folders: Sequence[RunFolder], context: RunContext) -> Iterator[Job]:
        """The runs take turns, so that one's searches, which release the GIL, overlap another's replays."""
        for folder in folders:
            settings = folder.settings()
            self.runs.append(ReportedRun(folder.path, settings, list(empty_parts(settings).values())))
        each_runs = [self._jobs_of(number, folder, context) for number, folder in enumerate(folders)]
        return (job for jobs in itertools.zip_longest(*each_runs) for job in jobs if job)

    def _jobs_of(self, number: int, folder: RunFolder, context: RunContext) -> Iterator[Job]:
        run = self.runs[number]
        parts = {part.env_id: part for part in run.parts}
        for result, episode in read_results(folder):
            played = Played(result, identity(episode) if episode else "")
            part = parts[result.key.env_id]
            part.episodes.append(played)
            if episode and episode.finished:
                self._samples.setdefault((number, part.env_id), (part, episode))
            if episode and played.task not in self.references.played:
                yield functools.partial(self._play_references, self.references.played[played.task], played, episode)
            if episode:
                yield functools.partial(self._study, played, episode, run.settings)
            context.advance(1)

    def _study(self, played: Played, episode: Episode, settings: RunSettings, context: RunContext) -> None:
        seed = episode_seed(settings.seed, *played.result.key)
        regrets = {} if self._regret_steps == "none" else self._regrets(played.task, episode, seed)
        played.tile = pack(episode, regrets, self.blobs, settings.is_planned)
        if episode.finished:
            played.curve = _curve(episode)
            if regrets:
                played.result.figures["regret"] = float(np.mean([each.amount for each in regrets.values()]))

    def _regrets(self, task: str, episode: Episode, seed: int) -> dict[int, Regret]:
        most = review_of(episode.header).regret_steps if self._regret_steps == "sample" else None
        known = stored_moves(task, episode.header, seed)
        if known and known == [step.playable() for step in episode.steps]:  # it is the expert's own painting
            return regret_against(lambda env: known[env.steps], episode, most)
        inputs = ["regret", task, seed, most, [[step.action, step.invalid] for step in episode.own_steps]]
        found = self._by_the_expert(episode.header.env_id, inputs, lambda: regret(episode, seed, most)) or {}
        return {int(number): Regret(*fields) for number, fields in found.items()}

    def _by_the_expert(self, env_id: str, inputs: Any, compute: Callable[[], Any]) -> Any:
        """None if it fails, as a user's may in a state that its own play never reaches."""
        try:
            return self._memo.get(env_id, inputs, compute)
        except Exception as error:
            if env_id not in self._failed_experts:
                log.warning("The report goes on without the expert of %s where it fails: %r", env_id, error)
            self._failed_experts.add(env_id)
            return None

    def _play_references(self, found: dict[str, Played], played: Played, episode: Episode, context: RunContext) -> None:
        key = played.result.key._replace(repeat=0)
        for name, own in self._references_on(played.task, episode, episode_seed(0, *key)).items():
            counts = {"steps": float(len(own.steps))}
            result = EpisodeResult(key, own.ending, "", counts, figures(own), level=played.result.level)
            tile = pack(own, {}, self.blobs) if name in REPLAYED else {}
            found[name] = Played(result, played.task, _curve(own), tile)

    def _references_on(self, task: str, episode: Episode, seed: int) -> dict[str, Episode]:
        header = episode.header
        with episode.make_env() as env:
            is_judged_otherwise = header.env_id in SUCCESSORS and env.judge is not NO_JUDGE  # than in the run
            if env.judge.is_paid or is_judged_otherwise:
                return {}
            start = env.snapshot()
            episodes = dict(play_each(env, env.baselines.controls, seed, header))
            env.restore(start)
            if known := stored_moves(task, header, seed):
                return episodes | {"expert": Session(env, header=header).play_out(known)}
            steps = self._by_the_expert(header.env_id, ["expert", task, seed], lambda: _expert(env, seed, header))
        if steps:
            episodes["expert"] = Episode(header=header, steps=[Step(**step) for step in steps])
        return episodes

    def _scores_on(self, env_id: str, env: SketchEnv, numbers: Sequence[int]) -> list[Scores]:
        """The references' scores on some of an env's tasks, which are played unless they have been."""
        tasks = []

        def score(task: str, episode: Episode, seed: int, context: RunContext) -> None:
            episodes = self._references_on(task, episode, seed)
            self._split_scores[task] = {name: own.metrics["score"] for name, own in episodes.items()}

        def jobs() -> Iterator[Job]:
            for number in numbers:
                env.reset(options={"task": number})
                episode = Episode.begin(env)
                tasks.append(task := identity(episode))
                if played := self.references.played.get(task):
                    self._split_scores[task] = {name: own.result.figures["score"] for name, own in played.items()}
                elif task not in self._split_scores:
                    yield functools.partial(score, task, episode, episode_seed(0, env_id, number))

        run_jobs(jobs(), RunContext(self._out.path), None, None, lambda done: None)
        return [self._split_scores[task] for task in tasks]


def _expert(env: SketchEnv, seed: int, header: Header) -> list[dict[str, Any]]:
    try:
        episode = Session(env, header=header).play_out(play_expert(env, seed))
    except ValueError:  # no solver covers this task
        return []
    return [step.model_dump(exclude_defaults=True) for step in episode.steps]


def _curve(episode: Episode) -> np.ndarray:
    scores = score_curve(episode)
    return np.interp(np.linspace(0, 1, CURVE_POINTS), np.linspace(0, 1, len(scores)), scores)


class Memo:
    """Keeps the expert's work from one report to the next: it needs up to a second for each painting.

    It is a hidden file beside the report, which can be deleted at any time. Any thread may use it.
    """

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        try:
            self._values = dict(json.loads(gzip.decompress(folder.read_whole(MEMO_FILE))))
        except (ValueError, TypeError, OSError, EOFError, zlib.error):
            self._values = {}
        self._stored = len(self._values)

    def get(self, env_id: str, inputs: Any, compute: Callable[[], Any]) -> Any:
        """What `compute` returns for these `inputs`, from the file if it has been computed before.

        Both are JSON values.
        """
        if not suite_of(env_id):
            return compute()  # the expert of a user's env may change at any time
        key = hashlib.sha256(json.dumps([__version__, inputs]).encode()).hexdigest()[:32]
        if key not in self._values:
            self._values[key] = json.dumps(compute())
        return json.loads(self._values[key])

    def save(self) -> None:
        """Write the file, if anything has been added."""
        if len(self._values) > self._stored:
            self._folder.replace(MEMO_FILE, gzip.compress(json.dumps(self._values).encode(), 1))
