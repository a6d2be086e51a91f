import json
import shlex
import types

import pytest
from packaging.requirements import Requirement

from sketchenv.util import extras

COMMIT = {"vcs_info": {"vcs": "git", "commit_id": "139921d"}}


@pytest.mark.parametrize(
    ("origin", "url"),
    [
        ({"url": "https://example.org/sketchenv.git", **COMMIT}, "git+https://example.org/sketchenv.git@139921d"),
        ({"url": "file:///src/sketchenv", **COMMIT}, "git+file://localhost/src/sketchenv@139921d"),
        ({"url": "file:///my%20wheels/sketchenv.whl", "archive_info": {}}, "file:///my%20wheels/sketchenv.whl"),
    ],
)
def test_a_missing_extra_is_installed_from_where_the_package_came(monkeypatch, origin, url):
    installed = types.SimpleNamespace(read_text=lambda name: json.dumps(origin))
    monkeypatch.setattr(extras.importlib.metadata, "distribution", lambda name: installed)
    with pytest.raises(ImportError, match="no_such_module must be installed: run pip install") as refusal:
        extras.require("llm", "json", "no_such_module")
    requirement = Requirement(shlex.split(str(refusal.value))[-1])
    assert (requirement.name, requirement.extras, requirement.url) == ("sketchenv", {"llm"}, url)
