"""Small helpers for text."""


def encodable(text: str) -> str:
    """`text`, with "?" for any half of a surrogate pair. JSON can deliver one, and UTF-8 cannot write it."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def counted(count: int, noun: str) -> str:
    """A `count` with its `noun`, in the plural unless it is 1: "1 task", "1,200 tasks"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
