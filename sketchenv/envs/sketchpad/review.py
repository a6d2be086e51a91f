"""An answer beside the right one."""

from typing import Any

from typing_extensions import override

from sketchenv.core.review import Explanation, Review
from sketchenv.envs.sketchpad.dialogue import ANSWER, PYTHON
from sketchenv.tools import Tool

RECORDED = "Your answer is recorded as "
REMARKS = {
    "solver_calls": "Its code seems to call a solver that the task forbids.",
    "disputed_label": "The env's own solver disagrees with this task's label.",
}


def in_words(answer: Any) -> str:
    """An `answer` as text, with a float cut to four digits."""
    return f"{answer:.4g}" if isinstance(answer, float) else str(answer)


class QuestionReview(Review):
    """Sets the agent's answer beside the right one."""

    figures = ()
    regrets_only_the_end = True  # a sketch loses nothing
    shows_situation = True

    @override
    def cause_of_refusal(self, tool: Tool) -> str:
        return {ANSWER.name: "unreadable", PYTHON.name: "rules"}.get(tool.name, "arguments")

    @override
    def explain(self, env: Any, feedback: str) -> Explanation:
        """The answer is taken from the feedback, which says how it was read at the time."""
        choices = dict(zip(env.answers, env.problem["options"], strict=False)) if "options" in env.problem else {}

        def spelled(answer: str) -> str:
            return f"{answer} ({choices[answer]})" if answer in choices else answer

        given = feedback.removeprefix(RECORDED).removesuffix(".") if feedback.startswith(RECORDED) else ""
        if_wrong = "The answer is wrong." if given else "No answer was given."
        verdict = "The answer is right." if env.metrics["score"] else if_wrong
        margin = f", within {env.problem['tolerance']:.0%}" if "tolerance" in env.problem else ""
        right = spelled(in_words(env.problem["label"])) + margin
        remarks = [remark for term, remark in REMARKS.items() if env.metrics[term]]
        facts = [("Answer given", spelled(given) or "none"), ("Right answer", right)]
        return Explanation(" ".join([verdict, *remarks]), facts)
