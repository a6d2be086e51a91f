"""The protocol that every agent follows."""

from typing import Any, Protocol


class Agent(Protocol):
    """One instance plays one episode.

    Two class attributes are optional, and false by default. `chat = True` asks for messages in place of arrays.
    `privileged = True` declares that the agent reads hidden state or looks ahead, and marks its scores so.
    """

    def reset(self, env: Any, seed: int) -> None:
        """Called before the first `act`, with the env (a `ChatWrapper` if `chat`) at the step to play."""

    def act(self, observation: Any) -> Any:
        """An array action, a `ToolCall`, a reply's text or a `Reply`."""
