"""The learning algorithms, one to a file."""

from sketchenv.training.algorithms.analytic import Analytic
from sketchenv.training.algorithms.imitation import Imitation
from sketchenv.training.algorithms.learner import Learner
from sketchenv.training.algorithms.ppo import PPO
from sketchenv.training.algorithms.sac import SAC
from sketchenv.training.algorithms.vine import Vine

LEARNERS: dict[str, type[Learner]] = {"ppo": PPO, "sac": SAC, "imitate": Imitation, "vine": Vine, "analytic": Analytic}
