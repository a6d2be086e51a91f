"""Text from users and models."""


def encodable(text: str) -> str:
    """JSON can deliver half of a surrogate pair, which UTF-8 cannot write."""
    return text.encode(errors="replace").decode()
