"""What there is to write at each level."""

import functools
from random import Random
from typing import NamedTuple

from typing_extensions import override

from sketchenv.core.levels import DEFAULT_LEVEL
from sketchenv.core.own_tasks import OwnTasks, lot_of
from sketchenv.core.splits import Splits
from sketchenv.core.tasks import Problem, Shape
from sketchenv.envs.easel.word_boxes import deal_boxes

_WORDS = """hello world paint quick brown fox jumps over lazy dog maze apple circle stroke brush canvas vision agent
sketch pixel zebra yellow garden window bridge river cloud night music jungle"""
TEST_WORDS = _WORDS.split()
ONSETS = [*"bcdfghjklmnprstvwxyz", "qu", "ch", "st", "br", "pl"]
SINGLE_LETTERS = "abcdefghjkmnpqrstuvwxyz"  # alone, i, l and o look like digits


class Level(NamedTuple):
    """The budget and page size of a level of handwriting, and what it asks for."""

    budget: int
    size: int = 256
    words: int = 1
    letters: tuple[int, int] = (3, 7)  # in a word
    box_heights: tuple[int, int] | None = None  # None for no box
    is_traced: bool = False

    def describe(self) -> str:
        """What there is to write, in words."""
        if self.letters == (1, 1):
            return "Trace a grey letter" if self.is_traced else "One letter, in a box"
        if self.words == 1:
            return "One word"
        return f"{self.words} words of {self.letters[0]} to {self.letters[1]} letters, each in its box"


LEVELS = {
    1: Level(8, letters=(1, 1), box_heights=(600, 900), is_traced=True),
    2: Level(12, letters=(1, 1), box_heights=(400, 800)),
    3: Level(128),
    4: Level(64, 512, words=2, letters=(3, 4), box_heights=(180, 240)),
    5: Level(128, 512, words=5, letters=(4, 5), box_heights=(70, 100)),
    6: Level(256, 512, words=10, letters=(5, 7), box_heights=(56, 66)),
}


class OwnWords(OwnTasks[str]):
    """A user's words. Two that differ only in their capitals are on one side of a holdout."""

    noun = "words"

    @staticmethod
    @override
    def read(item: str, shape: Shape) -> Problem:
        return {"word": item}

    @override
    def lot(self, item: str) -> float:
        return lot_of(item.casefold().encode(errors="surrogatepass"))


def _made_up_word(rng: Random, letters: tuple[int, int]) -> str:
    """No memory of spelling can help with it."""
    if letters == (1, 1):
        return rng.choice(SINGLE_LETTERS)
    word = TEST_WORDS[0]
    while word in TEST_WORDS:
        syllables = [rng.choice(ONSETS) + rng.choice("aeiou") for _ in range(4)]
        word = "".join(syllables)[: rng.randint(*letters)]
    return word


def _deal(level: Level, seed: int) -> Problem:
    rng = Random(seed)
    words = [_made_up_word(rng, level.letters) for _ in range(level.words)]
    if level.box_heights is None:
        return {"word": words[0]}
    problem = {"word": " ".join(words), "boxes": deal_boxes(rng, words, level.box_heights)}
    return {**problem, "is_traced": True} if level.is_traced else problem


@functools.cache
def splits(level: int) -> Splits:
    """The training and test tasks of a `level`."""
    test = [{"word": word} for word in TEST_WORDS] if level == DEFAULT_LEVEL else ()
    return Splits(functools.partial(_deal, LEVELS[level]), len(TEST_WORDS), test)
