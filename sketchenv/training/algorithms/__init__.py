"""The learning algorithms, one to a file."""

from sketchenv.core import SketchEnv
from sketchenv.training.algorithms.analytic import Analytic
from sketchenv.training.algorithms.imitation import Imitation
from sketchenv.training.algorithms.ink_vine import InkVine
from sketchenv.training.algorithms.learner import Learner
from sketchenv.training.algorithms.ppo import PPO
from sketchenv.training.algorithms.sac import SAC
from sketchenv.training.algorithms.vine import Vine
from sketchenv.util.options import check_choice

LEARNERS: dict[str, type[Learner]] = {"ppo": PPO, "sac": SAC, "imitate": Imitation, "vine": Vine, "analytic": Analytic}


def learner_for(algo: str, env: SketchEnv) -> type[Learner]:
    """What runs an `algo` on this `env`. Raises ValueError if there is no such algorithm."""
    check_choice("algo", algo, tuple(LEARNERS))
    return InkVine if algo == "vine" and env.family != "painting" else LEARNERS[algo]
