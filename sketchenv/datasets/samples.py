"""One job of a dataset: the expert plays an episode, and chosen turns become chat samples."""

import itertools
import json
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np
from PIL import Image

from sketchenv.canvas.images import encode_png
from sketchenv.chat.markup import THINKING_TAG
from sketchenv.chat.messages import Message, message, pictures_in
from sketchenv.core import SketchEnv
from sketchenv.core.baselines import Moves, expert_moves, play_expert
from sketchenv.datasets.settings import DatasetSettings, folder_of
from sketchenv.models import ProviderError, Unanswerable
from sketchenv.records.episode import to_line
from sketchenv.runs.calls import CallCache
from sketchenv.runs.context import RunContext
from sketchenv.session import Session
from sketchenv.util.text import encodable

RATIONALE_PROMPT = """An expert's next move here is:
$move
In two or three sentences, and in the first person, say what you see that makes this the right move, as if you were
about to choose it yourself. Do not write the call."""
UNFINISHED = (
    "The expert ran out of turns in episode %d. For whole demonstrations, raise the chat option calls or turns."
)


def curriculum(rng: Random) -> dict[str, list[int]]:
    """The strokes of one painting that become samples, for each of EASEL-Data's two parts.

    The first, "c1", teaches how to start: the first 16 strokes, and 12 of the next 34. The second, "c2", covers the
    whole painting: one stroke from each of 12 bands, which widen towards the 250th stroke.
    """
    bands = [round(250 * (band / 12) ** 1.7) for band in range(13)]
    return {
        "c1": [*range(16), *sorted(rng.sample(range(16, 50), 12))],
        "c2": [rng.randrange(low, high) for low, high in itertools.pairwise(bands)],
    }


@dataclass
class Demonstration:
    """The job that plays the dataset's episode of this `number`, and writes its samples."""

    settings: DatasetSettings
    number: int
    env: SketchEnv  # already reset
    explainer: Any  # the model that writes rationales, if any

    def __call__(self, context: RunContext) -> None:
        """Play the episode, and write its record, pictures and samples through `context`."""
        settings, env, home = self.settings, self.env, folder_of(self.number)
        rng = Random(f"{settings.seed}/{self.number}")
        seed = rng.getrandbits(32)
        turns = {"demos": range(env.budget)} if settings.env_id else curriculum(rng)
        share = settings.rationale_share if self.explainer else 0
        is_explained = int((self.number + 1) * share + 1e-9) > int(self.number * share + 1e-9)  # evenly spread
        ask = CallCache(self.explainer, context, f"calls/{home}.jsonl") if is_explained else None

        samples: dict[str, list[Any]] = {part: [] for part in turns}
        files: dict[bytes, str] = {}

        def save(picture: Image.Image) -> str:
            content = picture.tobytes()
            if content not in files:
                files[content] = f"{home}/{len(files)}.png"
                context.replace(files[content], encode_png(np.asarray(picture)))
            return files[content]

        def sampled_replies(session: Session) -> Moves:
            for move, answer in _expert_turns(session, seed, settings.effort):
                turn = session.chat.turns_taken
                if parts := [part for part in turns if turn in turns[part]]:
                    context.advance()
                    messages = session.chat.messages()
                    if ask and (rationale := _rationale(ask, str(turn), messages, answer)):
                        answer = f"<think>{rationale}</think>\n{answer}"
                    sample = _sample([*messages, message("assistant", [answer])], settings.dialect, save)
                    for part in parts:
                        samples[part].append({**sample, "episode": f"{home}/episode.jsonl", "step": env.steps})
                yield move

        with env:
            session = Session(env, "expert", settings.chat)
            episode = session.play_out(sampled_replies(session))
        if episode.ending == "turns":
            logging.getLogger("sketchenv").warning(UNFINISHED, self.number)
        context.replace(f"{home}/episode.jsonl", b"".join(map(to_line, [episode.header, *episode.steps])))
        context.replace(f"{home}/samples.json", json.dumps(samples).encode())  # last, for it marks the job as done
        context.advance(1)


def _expert_turns(session: Session, seed: int, effort: float) -> Iterator[tuple[Any, str]]:
    """What the expert plays in each turn, and that as a reply."""
    env, turns = session.env, session.chat.turns
    if turns.calls == 1:
        return ((move, env.dialogue.write(move)) for move in play_expert(env, seed, effort))
    return ((reply, reply) for reply in turns.write(expert_moves(env, seed, effort)))


def _rationale(ask: CallCache, key: str, messages: list[Message], move: str) -> str:
    request = message("user", [RATIONALE_PROMPT.replace("$move", move)])["content"]
    try:
        reply = ask(key, [*messages[:-1], {"role": "user", "content": [*messages[-1]["content"], *request]}])
    except Unanswerable as cause:
        logging.getLogger("sketchenv").warning("A sample gets no rationale. %s", cause)
        return ""
    text = THINKING_TAG.split(encodable(reply.text))[-1].strip()  # or it could close our own block
    if not text:
        raise ProviderError("the rationale model gave an empty reply: delete its file under calls/ to ask again")
    return text


def _sample(messages: list[Message], dialect: str, save: Any) -> dict[str, Any]:
    images = [save(picture) for picture in pictures_in(messages)]

    def content(item: Message) -> Any:
        # A trainer would take these words in a text for one more picture.
        texts = [re.sub(r"<(image|video|audio)>", r"[\1]", b["text"]) if "text" in b else None for b in item["content"]]
        if dialect == "llama-factory":
            return "".join("<image>" if text is None else text for text in texts)
        return [{"type": "image"} if text is None else {"type": "text", "text": text} for text in texts]

    return {"messages": [{"role": item["role"], "content": content(item)} for item in messages], "images": images}
