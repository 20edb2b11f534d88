"""What a learner or an actor written outside this package needs. See docs/architecture.md."""

from fairdice.actors.actor import Actor, Decision, Inputs
from fairdice.config.fields import setting
from fairdice.config.learners import LearnerConfig
from fairdice.data.store import Batch, Store
from fairdice.learners.protocol import Learner, Result
from fairdice.networks.saved import static

__all__ = ["Actor", "Batch", "Decision", "Inputs", "Learner", "LearnerConfig", "Result", "Store", "setting", "static"]
