"""Stores the expert's paintings of the test tasks in the package, for reports: python scripts/expert_paintings.py

Run it when the painting expert or a test picture has changed: until then, tests/evaluation/test_scales.py fails.
"""

import tempfile

from sketchenv.evaluation import evaluate
from sketchenv.evaluation.report.expert_paintings import store
from sketchenv.evaluation.results import read_results
from sketchenv.runs.folder import RunFolder

with tempfile.TemporaryDirectory() as run:
    evaluate("easel", "expert", run)
    store(episode for _, episode in read_results(RunFolder(run)))
