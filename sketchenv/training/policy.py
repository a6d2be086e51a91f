"""A trained policy as an agent: `--agent policy:PATH`."""

import functools
import hashlib
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sketchenv.agents.base import Agent
from sketchenv.core import SketchEnv
from sketchenv.core.ids import current_id
from sketchenv.core.rewards import inert_options
from sketchenv.runs.tasks import make_env
from sketchenv.session import Session
from sketchenv.training import checkpoint
from sketchenv.training.learner import make_batch
from sketchenv.training.loop import LEARNERS
from sketchenv.wrappers.stacked import Stacker


class Policy:
    def __init__(self, path: str) -> None:
        stored = checkpoint.load(Path(path))
        settings, weights = stored["settings"], stored["state"]["policy"].values()
        self.fingerprint = hashlib.sha256(b"".join(tensor.numpy().tobytes() for tensor in weights)).hexdigest()[:16]
        self.env_id, self.options = (
            current_id(settings["env_id"].rpartition(":")[2]),
            inert_options(settings["env_settings"]),
        )
        self.env = make_env(self.env_id, self.options)
        hyper = {**settings["hyper"], "buffer_megabytes": 1, "batch_size": 2}  # nothing is learned here
        self.learner = LEARNERS[settings["algo"]](make_batch(self.env_id, 1, self.options), hyper, 0, "cpu")
        self.learner.load(stored["state"])
        self.lock = threading.Lock()  # a Stable-Baselines3 policy keeps its latest distribution


@functools.lru_cache(maxsize=4)
def _load(path: str, modified: Any) -> Policy:
    return Policy(path)


class PolicyAgent(Agent):
    def __init__(self, path: str) -> None:
        file = Path(path, checkpoint.NAME) if Path(path).is_dir() else Path(path)
        self._policy = _load(path, file.exists() and file.stat().st_mtime_ns)
        self.fingerprint = self._policy.fingerprint

    def check(self, env: SketchEnv) -> None:
        trained, resolution = self._policy.env, self._policy.learner.hyper["resolution"]
        if (env.action_space, env.image_keys) != (trained.action_space, trained.image_keys):
            raise ValueError(
                f"the policy was trained on {self._policy.env_id} with {self._policy.options}, and this env has other "
                "actions. Pass the --set options of its training, such as its level"
            )
        Stacker(env.observation_space, resolution)  # refuses pictures smaller than the policy sees

    def moves(self, session: Session, seed: int) -> Iterator[Any]:
        env = session.env
        while env.running:
            with self._policy.lock:
                action = self._policy.learner.act(env.observe(), env)
            yield action
