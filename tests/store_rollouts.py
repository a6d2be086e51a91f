"""Adds the ids and levels that stored/rollouts.json lacks. It rewrites none: a change of rules is a new version."""

import json

from helpers import EVERY_LEVEL, TESTS, stored_facts, stored_name

if __name__ == "__main__":
    path = TESTS / "stored" / "rollouts.json"
    stored = json.loads(path.read_text())
    names = {stored_name(*each): each for each in EVERY_LEVEL}
    lines = [f"  {json.dumps(name)}: {json.dumps(stored.get(name) or stored_facts(*names[name])[0])}" for name in names]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
