"""What a run is. A folder accepts only the same settings again, as far as they can change a score."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field, field_validator
from typing_extensions import override

from sketchenv.chat.options import ChatOptions
from sketchenv.core.ids import SUCCESSORS
from sketchenv.envs import SUITES
from sketchenv.runs.protocols import PROTOCOLS, protocol_of, refuse_changes
from sketchenv.runs.suites import env_options
from sketchenv.runs.tasks import Chosen, choose_tasks
from sketchenv.util.secrets import without_credentials
from sketchenv.version import __version__

FORMAT_VERSION = 3  # later versions only add fields, so the earlier ones read as they are
MAX_REPEATS = 1000
NOT_DECISIVE = (
    *("version", "written_by", "suites_of_all", "price", "name", "trained_on", "caveats"),
    *("tasks", "levels", "repeats", "is_pilot"),  # which may grow
)
FIRST_SUITES = ("easel", "easel-semantic", "visuothink", "sketchpad")  # `all`, up to release 0.2
HUMAN = "human"  # the agent of a run that a person played. Their name may follow a colon
log = logging.getLogger("sketchenv")


def without_level(options: dict[str, Any]) -> dict[str, Any]:
    """A copy of an env's `options` that lacks "level"."""
    return {name: value for name, value in options.items() if name != "level"}


class EpisodeKey(NamedTuple):
    """Names one of a run's episodes."""

    env_id: str
    task: int
    repeat: int = 0

    @override
    def __str__(self) -> str:
        return f"{self.env_id} task {self.task}" + (f", repeat {self.repeat}" if self.repeat else "")


class RunSettings(BaseModel):
    """What a run's `run.json` holds: who plays which tasks, and how."""

    format: Literal["sketchenv-run"] = "sketchenv-run"
    version: int = FORMAT_VERSION
    written_by: str = f"sketchenv {__version__}"
    agent: str
    agent_options: dict[str, Any] = {}
    method: str = "interleaved"
    fingerprint: str = ""  # of a policy's weights, which training may change under one path
    privileged: bool = False
    trained_on: dict[str, list[int]] = {}  # by env id, those of the tasks that a policy has trained on
    caveats: dict[str, list[str]] = {}  # by env id, what a reader of the agent's scores must know
    tasks: dict[str, list[int]]  # by env id
    levels: dict[str, list[int]] = {}  # of those tasks. Runs of release 0.1 lack them
    repeats: int = Field(default=1, ge=1, le=MAX_REPEATS)  # episodes of each task
    options: dict[str, Any] = {}  # for gym.make
    suite_options: dict[str, dict[str, Any]] = {}  # by env id, what a suite such as `hard` adds to those
    unused_options: dict[str, list[str]] = {}  # by env id, those of `options` that only the other envs have
    chat: dict[str, Any] = {}  # for ChatWrapper
    suite_chat: dict[str, dict[str, Any]] = {}  # by env id, the chat options that a protocol sets
    protocol: str = ""  # its versioned name, if the run is of one
    is_pilot: bool = False  # whether it has only some of its protocol's tasks
    suites_of_all: list[str] = list(FIRST_SUITES)  # what `all` and `hard` held when the run began
    model: dict[str, Any] = {}  # the server and the sampling; never a key
    seed: int = 0
    price: list[float] | None = None  # the user's own, for a million tokens. See `GivenPrice`
    name: str = ""  # of its row in a report, if a study gave it one

    @field_validator("chat")
    @classmethod
    def _known_chat_options(cls, chat: dict[str, Any]) -> dict[str, Any]:
        ChatOptions.check_names(chat)
        return chat

    @classmethod
    def of_target(
        cls,
        target: str,
        options: dict[str, Any],
        limit: int | None,
        listed: Sequence[int] = (),
        begun: "RunSettings | None" = None,
        **others: Any,
    ) -> "RunSettings":
        """The settings of a run of the tasks that `choose_tasks` gives, as they will read back from its folder.

        If it continues one that has `begun`, a suite stands for the envs that it had then.
        """
        refuse_changes(target, {"a chat option (--chat)": others.get("chat")})
        suites_of_all, protocol = begun.suites_of_all if begun else list(SUITES), protocol_of(target)
        chosen = choose_tasks(target, options, limit, listed, suites_of_all)
        if begun:
            chosen = begun._with_replaced_ids(chosen, target)
        settings = cls(
            tasks={env_id: each.tasks for env_id, each in chosen.items()},
            levels={env_id: each.levels for env_id, each in chosen.items()},
            suite_options={env_id: each.suite_options for env_id, each in chosen.items() if each.suite_options},
            unused_options={env_id: each.unused_options for env_id, each in chosen.items() if each.unused_options},
            suite_chat={env_id: each.suite_chat for env_id, each in chosen.items() if each.suite_chat},
            protocol=protocol,
            is_pilot=any(len(chosen[env_id].tasks) < row.tasks for env_id, row in PROTOCOLS.get(protocol, {}).items()),
            suites_of_all=suites_of_all,
            options=options,
            **others,
        )
        if begun:
            settings.trained_on = {
                key: begun.trained_on[key] for key in settings.replaced_ids & begun.trained_on.keys()
            }
            settings.caveats = {key: begun.caveats[key] for key in settings.replaced_ids & begun.caveats.keys()}
        if settings.replaced_ids:
            log.warning(
                "Newer versions have replaced %s. Their finished episodes stay and count, but no more can be played. "
                "The other envs go on.",
                ", ".join(settings.replaced_ids),
            )
        return cls.model_validate_json(settings.model_dump_json())

    def _with_replaced_ids(self, chosen: dict[str, Chosen], target: str) -> dict[str, Chosen]:
        """Where a suite now has the successor of one of this run's ids, the run keeps its own, with the same tasks."""
        named = {name.strip() for name in target.split(",")}
        older = {SUCCESSORS[env_id]: env_id for env_id in self.replaced_ids if SUCCESSORS[env_id] not in named}
        kept = {}
        for env_id, new in chosen.items():
            if old_id := older.get(env_id):
                options, unused = self.suite_options.get(old_id, {}), self.unused_options.get(old_id, [])
                kept[old_id] = Chosen(options, self.tasks[old_id], self.levels.get(old_id, []), unused, {})
            else:
                kept[env_id] = new
        return kept

    @property
    def replaced_ids(self) -> list[str]:
        """Those of its ids that can no longer be played."""
        return [env_id for env_id in self.tasks if env_id in SUCCESSORS]

    @property
    def playable_ids(self) -> list[str]:
        """All of its ids but the `replaced_ids`."""
        return [env_id for env_id in self.tasks if env_id not in SUCCESSORS]

    @property
    def is_planned(self) -> bool:
        """Whether the method plans all of an episode's moves in one reply."""
        return self.method in ("cot", "vot")

    def episodes(self) -> Iterator[EpisodeKey]:
        """Yield the key of each episode.

        Every task comes once before any comes again, so a run that stops early has covered the most.
        """
        for repeat in range(self.repeats):
            for env_id, tasks in self.tasks.items():
                yield from (EpisodeKey(env_id, task, repeat) for task in tasks)

    def playable_episodes(self) -> Iterator[EpisodeKey]:
        """As `episodes`, less those of the `replaced_ids`."""
        return (key for key in self.episodes() if key.env_id not in SUCCESSORS)

    def chat_of(self, env_id: str) -> dict[str, Any]:
        """The options with which an env of the run is shown as a conversation."""
        return self.chat | self.suite_chat.get(env_id, {})

    def options_of(self, env_id: str) -> dict[str, Any]:
        """The options with which an env of the run is made."""
        return env_options(self.options, self.suite_options.get(env_id, {}), self.unused_options.get(env_id, ()))

    def levels_of(self, env_id: str) -> dict[int, int]:
        """Each task's level, if it is known."""
        return dict(zip(self.tasks[env_id], self.levels.get(env_id, ()), strict=False))

    def storable(self) -> dict[str, Any]:
        """The settings as JSON values, with no password or key."""
        return without_credentials(self.model_dump(mode="json"))

    def task_conflicts(self, stored: "RunSettings") -> list[str]:
        """Why these tasks cannot continue a stored run. More tasks or repeats of the same envs can."""
        if set(self.tasks) != set(stored.tasks):
            return [f"the envs were {list(stored.tasks)}, now {list(self.tasks)}"]
        if self.repeats < stored.repeats:
            return [f"repeats was {stored.repeats}, and can only be raised, so give --repeats {stored.repeats}"]
        if not set(stored.episodes()) <= set(self.episodes()):
            return ["it has tasks that this command leaves out"]
        return []

    def decisive(self) -> dict[str, Any]:
        """What can change an episode. Where a key is kept cannot."""
        fields = {name: value for name, value in self.storable().items() if name not in NOT_DECISIVE}
        fields["options"].pop("judge_api_key_env", None)
        return fields
