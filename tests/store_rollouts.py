"""Adds the ids that stored/rollouts.json lacks. It never rewrites one: a change of rules is a new version."""

import json

from helpers import ENV_IDS, TESTS, stored_facts

if __name__ == "__main__":
    path = TESTS / "stored" / "rollouts.json"
    stored = json.loads(path.read_text())
    stored |= {env_id: stored_facts(env_id)[0] for env_id in ENV_IDS if env_id not in stored}
    path.write_text(json.dumps(stored, indent=2) + "\n")
