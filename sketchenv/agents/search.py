"""VisuoThink's rollout search, for any env.

At each turn the model proposes several moves. Each is played on to its end in a copy of the env, the model votes on
what those rollouts showed, and the winner's first turn alone is played in the real episode.
"""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field
from typing_extensions import override

from sketchenv.agents.llm import LLMAgent, ReplySource, instructed
from sketchenv.canvas.images import thumbnail_url
from sketchenv.chat.answers.readers import Number
from sketchenv.chat.messages import Part, Reply
from sketchenv.chat.replies import visible_text
from sketchenv.models import Unanswerable
from sketchenv.session import Move, Session
from sketchenv.tools import InvalidCall
from sketchenv.util.options import Options, Whole

VOTE_PROMPT = """You judge candidate next moves for a task. Each was tried, and played on for some turns.
Choose the one whose outcome solves the task best, and then in the fewest turns. End with: VOTE: its number"""
MAX_QUOTED = 2000  # characters of a reply or its feedback, in the vote
_AROUND_A_VOTE = re.compile(
    r"(?i)candidate|#|(?:\(|[,.;]\**\s|\s-\s|[\u2013\u2014])\s*[a-z].*"
)  # its label, and a remark


class Branch(NamedTuple):
    """One proposed move, and the rollout that followed it."""

    first: Reply
    steps: list[dict[str, Any]]  # for the record
    shown: list[Part]  # for the vote


class SearchSize(Options):
    """How far a search looks."""

    width: Whole = Field(default=3, ge=2, le=32)
    """How many moves a search proposes at each turn."""
    depth: Whole = Field(default=10, ge=1)
    """How many turns use search. Later ones are played directly."""
    rollout: Whole = Field(default=10, ge=0)
    """The most turns that a search plays on after a proposed move."""


class SearchOptions(SearchSize):
    """What the method "search" takes, as `agent_options`, `--agent-set`, or a study's table `search`."""

    temperature: float | None = 0.8
    """For proposals. None sends none."""
    rollout_temperature: float | None = 0.0
    """For all other calls."""


class SearchAgent(LLMAgent):
    """A model that tries several moves before it makes one. Its `options` are those of `SearchOptions`."""

    privileged = True  # it looks ahead

    def __init__(self, ask: ReplySource, **options: Any) -> None:
        super().__init__(ask)
        self.options = SearchOptions.read(options)

    @override
    def moves(self, session: Session, seed: int) -> Iterator[Any]:
        while session.env.running:
            if session.chat.turns_taken < self.options.depth and not session.chat.is_asking_again:
                yield self._search(session)
            else:
                yield self.take_turn(session, session.turn_key, self.options.rollout_temperature)

    @override
    def requests(self, turns: int) -> list[int]:
        """As for any agent. A vote counts as one more of its rollouts' last turns."""
        requests: list[int] = []
        for turn in range(turns):
            rollout = list(range(turn, min(turn + self.options.rollout + 1, turns)))
            if turn < self.options.depth:
                requests += rollout * self.options.width
                requests.append(rollout[-1])
            else:
                requests.append(turn)
        return requests

    def _search(self, session: Session) -> Move:
        forks = [session.fork() for _ in range(self.options.width)]
        with ThreadPoolExecutor(self.options.width) as threads:
            branches = list(threads.map(self._explore, forks, range(self.options.width)))

        parts = session.chat.overview()
        for number, branch in enumerate(branches, 1):
            parts += [f"\nCandidate {number}:", *branch.shown]
        ballot = instructed([VOTE_PROMPT], [session.chat.as_message(parts)], session)
        try:
            vote = self.ask(f"{session.chat.turns_taken}/vote", ballot, (), self.options.rollout_temperature)
            choice = read_vote(vote, self.options.width)
        except Unanswerable as cause:  # the episode's own conversation can still go on
            vote, choice = Reply(text=str(cause)), None
        tree = {
            "branches": [branch.steps for branch in branches],
            "vote": vote.text[-MAX_QUOTED:],
            "chosen": choice or 0,
            "vote_is_valid": choice is not None,
        }
        return Move(branches[choice or 0].first, search=tree)

    def _explore(self, fork: Session, child: int) -> Branch:
        env, chat, root, replies = fork.env, fork.chat, fork.chat.turns_taken, []
        steps: list[dict[str, Any]] = []
        shown: list[Part] = []
        latest: list[np.ndarray] = []
        with env:
            while env.running and chat.turns_taken - root <= self.options.rollout:
                temperature = self.options.rollout_temperature if steps else self.options.temperature
                try:
                    replies.append(self.take_turn(fork, f"{root}/{child}/{len(steps)}", temperature))
                except Unanswerable:
                    if not steps:  # a proposal is asked in the episode's own conversation
                        raise
                    break
                number, turn = chat.turns_taken + 1, fork.play_turn(replies[-1])
                words = {"reply": turn.reply.reply[-MAX_QUOTED:], "feedback": turn.told[:MAX_QUOTED]}
                pictures = [part for part in chat.present(chat.view) if isinstance(part, np.ndarray)]
                steps.append({**words, "invalid": fork.info["invalid"], "pictures": list(map(thumbnail_url, pictures))})
                shown += [f"Turn {number}: {words['reply']}", words["feedback"]]
                latest = pictures or latest
        return Branch(replies[0], steps, [*shown, *latest])


def read_vote(reply: Reply, width: int) -> int | None:
    """The chosen branch, counted from 0, or None unless the reply plainly names one."""
    try:
        text = visible_text(reply, ())
        lines = re.findall(r"(?im)\bvote\W{0,3}:[\s*]*(.{1,200})", text)
        if not lines and len(text.split()) <= 2:  # a bare "2", or "Candidate 2"
            lines = [text[:200]]
        votes = {Number(whole=True).read(_AROUND_A_VOTE.sub("", line)) for line in lines}
    except InvalidCall:
        return None
    if len(votes) != 1:
        return None
    [vote] = votes
    return vote - 1 if 1 <= vote <= width else None
