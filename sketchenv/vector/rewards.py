"""An env's reward rule, applied to a whole batch."""

import numpy as np

from sketchenv.core.reward_functions import Batched, RewardFunction, values_of_many
from sketchenv.core.rewards import Valuation
from sketchenv.vector.episodes import Episodes


class BatchRewards:
    """Keeps each env's valuation from one step to the next, so that a user's function sees each state once."""

    def __init__(self, episodes: Episodes) -> None:
        self._episodes, self._rule = episodes, episodes.env.reward_rule
        self._latest = Valuation(np.zeros(episodes.count), np.zeros(episodes.count))

    def prepare(self, playing: np.ndarray) -> Valuation:
        """Before a step: value the states that no step has led to, such as an episode's first. Returns every env's."""
        unvalued = playing & ~self._episodes.is_valued
        if np.count_nonzero(unvalued):
            self._revalue(unvalued, self._episodes.terms())
        return self._latest

    def pay(self, played: np.ndarray, terms: dict[str, np.ndarray], images: np.ndarray | None) -> np.ndarray:
        """After a step: each env's reward, which is 0 for those that have not `played`.

        `images` are every env's pictures, if they are at hand and will not be overwritten. That saves a copy.
        """
        before = self._latest
        self._revalue(played, terms, images)
        return np.where(played, self._rule.pay(before, self._latest), 0.0)

    def _revalue(self, chosen: np.ndarray, terms: dict[str, np.ndarray], images: np.ndarray | None = None) -> None:
        episodes = self._episodes

        def evaluate(function: RewardFunction, wanted: np.ndarray) -> np.ndarray:
            values, indices = np.zeros(episodes.count), wanted.nonzero()[0]
            if not len(indices):
                return values
            if images is not None and isinstance(function, Batched) and len(indices) == episodes.count:
                observations = episodes.with_progress(images)
            else:
                observations = episodes.observe(indices)
            values[indices] = values_of_many(function, observations, {name: terms[name][indices] for name in terms})
            return values

        episodes.is_valued &= ~chosen  # in case a function raises
        old = self._latest
        running = episodes.standing.running
        new = self._rule.valuation(terms, evaluate, chosen & running, chosen & ~running)
        self._latest = Valuation(np.where(chosen, new.value, old.value), np.where(chosen, new.potential, old.potential))
        episodes.is_valued |= chosen
