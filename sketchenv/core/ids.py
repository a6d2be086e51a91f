"""An id whose rules or test tasks change gets a new version, and the old one can no longer be made."""

SUCCESSORS: dict[str, str] = {}  # the registry fills this in


def current_id(env_id: str) -> str:
    """The id that opens what was stored under `env_id`. A record holds its problem, so it needs no old generator.

    Where the scoring has changed, `SketchEnv.revert_rules` brings back what a replay needs.
    """
    return SUCCESSORS.get(env_id, env_id)
