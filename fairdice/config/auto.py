"""The settings of the default learner, `--beta auto`. `learners/auto/` explains the method.

Every choice of the method is here, so that a run records it. Tolerances and memory limits stay in the code.
"""

from dataclasses import dataclass
from typing import ClassVar

from fairdice.base.errors import InputError
from fairdice.config.evidence import DOSE_BANDWIDTH, DOSE_QUANTILES
from fairdice.config.fields import redefault, setting
from fairdice.config.learners import FairPolicyConfig, ReferencedConfig

_FEWEST_WEIGHED = 100


@dataclass(frozen=True)
class ComparisonSettings:
    """`learners/auto/compare/`."""

    compare_candidates: bool = setting(True, "where the log can score them, compare candidates on held-out episodes")
    max_compared_size: int = setting(
        3 * 10**7,
        "over several steps among states that do not recur: the most rows, up to 100,000, times inputs times actions",
        least=0,
    )
    choice_folds: int = setting(5, "the folds of that comparison", least=2, most=20)
    tree_leaves: tuple[int, ...] = setting((2, 4), "the sizes of the candidate trees", least=2)
    min_leaf_rows: int = setting(30, "the fewest rows in a leaf", least=1)
    finite_temperature: float = setting(
        0.01, "the finite model's price of leaving the log, as a share of the advantages' spread", above=0
    )
    max_planned_states: int = setting(
        10**6, "in a world without chance: the most states to which logged moves are carried over; 0 for none", least=0
    )
    tail_share: float = setting(
        0.1, "of a heavy-tailed outcome's rows, drawn in on each side while choosing; 0 for none", least=0, most=0.25
    )
    boosting_rate: float = setting(0.2, "the boosted trees' learning rate", above=0, most=1)
    boosting_leaves: int = setting(4, "the leaves of each of those", least=2)
    boosting_rounds: int = setting(100, "the most of them", least=1)
    foresight_rounds: int = setting(
        2, "over several steps: rounds of planning on the policy's later decisions", least=0
    )
    partway_shares: tuple[float, ...] = setting(
        (0.5, 0.25), "over several steps: how far further candidates go from the log to the stack", above=0, most=1
    )
    dice_shares: tuple[float, ...] = setting(
        (0.7, 0.4, 0.15), "where rollouts judge: the effective sample shares of DICE's candidates", above=0, most=1
    )
    dose_levels: int = setting(100, "one continuous action: the logged values that a policy chooses from", least=2)
    dose_quantiles: int = setting(
        DOSE_QUANTILES, "those that stand for the log in a state; a policy keeps within them", least=2
    )
    dose_bandwidth: float = setting(
        DOSE_BANDWIDTH, "the kernel that scores it, in standard deviations of those", above=0
    )
    regimens: int | None = setting(
        None,
        "a few continuous actions: how many clusters of them to choose from; 0 takes another route",
        least=0,
        most=64,
    )
    separation_z: float = setting(
        3.0, "steps are separate decisions unless one foretells what follows by so many standard errors", least=0
    )
    floor_margin: float = setting(1.5, "candidates aim beyond a floor or a cap by so many standard errors", least=0)
    lenience: float = setting(
        0.5, "max-min of K objectives: a candidate also weighs each by this over K squared; 0 is strict", least=0
    )
    max_unexplained: float = setting(
        0.45, "learned models judge if a polynomial leaves at most this share of each change's variance", least=0
    )
    planning_rounds: int = setting(8, "of value iteration in a learned model, where rollouts judge", least=0)
    imitation_rounds: int = setting(3, "of cloning the best episodes under new weights, where rollouts judge", least=0)
    judging_models: int = setting(3, "how many such models", least=2)
    model_components: int = setting(6, "the kinds of step in each, such as flight, a bounce and a crash", least=1)
    judging_rollouts: int = setting(512, "the rollouts of each candidate in each", least=2)


@dataclass(frozen=True)
class ReweightingSettings:
    """`learners/auto/reweight/`."""

    gain_z: float = setting(
        2.0, "the standard errors by which a gain must show", least=0, traced=True, stored_as="evidence"
    )
    beta_z: float = setting(
        2.0, "the standard errors by which a smaller beta must be better", least=0, traced=True, stored_as="caution"
    )
    enough_gain: float = setting(0.98, "a larger beta is taken if it keeps this share of the gain", least=0, most=1)
    min_episodes: int = setting(8, "a log with fewer episodes or clusters is cloned", least=2)
    weighed_rows: int = setting(500_000, "the most rows to weigh; half as many under --criterion episode", least=100)
    solved_rows: int = setting(20_000, "the most rows in the dual program", least=100)
    beta_halvings: tuple[int, ...] = setting(
        (-3, 12), "FIRST,LAST: the path of betas, as halvings of the advantages' spread", least=-30, most=30
    )
    stalled_gain: float = setting(0.002, "the path ends where its promised gain grows by less than this", least=0)
    concentrated_share: float = setting(
        0.2, "below this effective sample share, the path ends once the gain's z has halved", least=0, most=1
    )
    history: bool = setting(True, "let the value of a state depend on the returns so far")
    neural_value_z: float = setting(2.0, "the standard errors by which a neural value must beat LSTD", least=0)
    value_cut: float = setting(
        0.1, "a neural value that cuts the held-out error by this share needs half that", least=0, most=1, traced=True
    )
    max_features: int = setting(200, "the most polynomial features of a state", least=1)
    max_coefficients: int = setting(800, "the most of those, summed over the actions", least=1)
    state_components: int = setting(96, "the principal components that stand for an image or a wide state", least=1)
    recurring_visits: int = setting(5, "states recur if the log visits each this often on average", least=1)
    behaviour_draws: int = setting(4, "continuous actions drawn from the behaviour policy at each state", least=1)
    shaping_features: int = setting(100, "--criterion episode: the most features in the model of rewards", least=1)
    min_state_effect: float = setting(
        0.005, "--criterion episode: the share of later gains that the state must explain", least=0, most=1
    )
    state_effect_z: float = setting(2.0, "--criterion episode: the standard errors by which that must show", least=0)
    forecast_steps: int = setting(20, "--criterion episode: the steps over which a reward's knock-on counts", least=0)
    max_ratio: float = setting(100.0, "the most by which an action's chance is multiplied", least=1)
    state_weight_range: tuple[float, ...] = setting(
        (0.1, 10.0), "LOW,HIGH: how much a state counts in cloning", above=0
    )
    min_row_weight: float = setting(0.002, "added to each row's weight, for states that have no other", least=0)
    partial_out: bool = setting(
        True, "continuous actions: stacked models say what a state's usual action and value are"
    )
    local_beta: bool = setting(True, "multiply beta by a state's leverage, where that is above the log's mean")
    self_normalise: bool = setting(True, "scale held-out weights down to a mean of 1")
    negative_controls: bool = setting(True, "claim no gain that the weights also show at an episode's other steps")
    guard_slow: bool = setting(True, "stay nearer the log where a gain rests on effects that build up slowly")
    myopic_path: bool = setting(True, "if an entry of the state is slow, also try the weights of gamma 0")
    check_returns: bool = setting(True, "over long episodes, test a gain on the returns that really followed")
    contradiction_z: float = setting(3.0, "those judge if they fall short of it by so many standard errors", least=0)
    slow_steps: int = setting(100, "an entry of the state is slow if it keeps its value for longer", least=1)
    slow_tail: float = setting(0.02, "a slow entry's mean must stay out of tails of this size", least=0, most=0.5)
    harmless_drift: float = setting(0.5, "unless it moves by fewer standard deviations than this", least=0)
    far_share: float = setting(0.3, "a policy is far from the log below this effective sample share", least=0, most=1)


@dataclass(frozen=True)
class SelectionSettings:
    """`learners/auto/select/`."""

    behaviour_modes: int = setting(
        200, "the most episodes whose behaviour is a candidate; 0 for none", least=0, stored_as="styles"
    )
    random_modes: float = setting(0.2, "the share of those that are drawn at random", least=0, most=1)
    min_control_steps: int = setting(20, "the mean length from which episodes count as continuous control", least=1)
    embedding_size: int = setting(8, "the length of a mode's latent embedding", least=1)
    embedding_scale: float = setting(5.0, "multiplies the embeddings, so that they learn faster", above=0)
    embedding_noise: float = setting(0.1, "noise on the embeddings in training", least=0)
    noise_by_change: bool = setting(True, "share --input_noise among the entries by how much a step changes each")
    opening_share: float = setting(0.15, "the share of rows drawn from an episode's opening", least=0, most=1)
    opening_steps: int = setting(30, "the mean length of that opening", least=1)
    clone_every: int = setting(16, "one row in so many teaches the clone, and another any weighted clone", least=3)
    clone_weighed_rows: int = setting(0, "the most rows to weigh for that; 0 for no such candidate", least=0)
    model_knee: float = setting(3.0, "the dynamics model's loss is linear beyond so many of its deviations", above=0)
    selection_rollouts: int = setting(
        640, "model rollouts in each round of selection; 0 trusts the log", least=0, stored_as="trials"
    )
    members_apart: bool = setting(True, "in those, each member acts alone in its model, unless --disagreement_penalty")
    finalists: tuple[int, ...] = setting((32, 8), "how many modes each round before the last keeps", least=2)
    final_rollouts: int = setting(128, "model rollouts that estimate the chosen policy's gain", least=2)
    rollout_noise: tuple[float, ...] = setting(
        (0.5, 1.0), "LOW,HIGH: noise in the rollouts, as multiples of the model's own error", above=0
    )
    rollout_noise_decay: float = setting(0.0, "a rollout counts as its noise to minus this power", least=0)
    rollout_noise_scale: float | None = setting(
        None,
        "multiplies that noise (1, or less if the log shows that to be too much)",
        least=0,
        traced=True,
        stored_as="stress",
    )
    noise_probes: int = setting(4, "the rollouts of each mode that tell whether it is too much", least=1)
    min_noise_scale: float = setting(0.25, "the least that the scale is lowered to", above=0, most=1)
    tolerated_exits: float = setting(
        0.1, "it is lowered while more rollouts than this leave the log's support", least=0, most=1
    )
    disagreement_penalty: float = setting(
        0.0, "how much a mode forfeits where its networks disagree", least=0, traced=True, stored_as="doubt"
    )
    min_disagreement: float = setting(0.003, "networks whose actions are this close agree", above=0)
    neighbour_weight: float = setting(
        0.1,
        "the share of a mode's score that comes from logged episodes that acted alike",
        least=0,
        most=1,
        traced=True,
        stored_as="kinship",
    )
    neighbour_episodes: int = setting(10, "how many such episodes, and at most one in so many", least=1)
    min_mixture_gain: float = setting(
        0.05, "the share of each return by which a mixture must beat the best mode", least=0
    )
    min_mixture_chance: float = setting(0.02, "a mode with less chance is dropped from a mixture", least=0, most=1)

    @property
    def plays_apart(self) -> bool:
        """A member that acts alone shows no disagreement to penalise."""
        return self.members_apart and not self.disagreement_penalty


@dataclass(frozen=True)
class AutoConfig(SelectionSettings, ReweightingSettings, ComparisonSettings, ReferencedConfig, FairPolicyConfig):
    """The learner's `complete` fills in what is None."""

    plans_on_host: ClassVar[bool] = True
    beta: str = setting("auto", "chosen from the log", choices=("auto",))
    total_train_steps: int = setting(None, "number of updates", least=0, below=2**31)
    gamma: float = setting(None, "discount", least=0, below=1, traced=True)
    policy_lr: float = setting(None, "the highest learning rate (0.01 for selection, else 0.003)", above=0, traced=True)
    input_noise: float = redefault(FairPolicyConfig, "input_noise", 0.03)
    rotate_every: int = redefault(FairPolicyConfig, "rotate_every", 100)
    hidden_dim: int = setting(None, "units in each hidden layer", least=1)
    num_layers: int = setting(3, "hidden layers", least=1)
    front_points: int = setting(0, "also find the trade-off between objectives or budgets, at so many points", least=0)
    front_episodes: int = setting(3, "episodes for each of those, in a simulator", least=1)

    def check(self) -> None:
        super().check()
        for name in ("beta_halvings", "state_weight_range", "rollout_noise"):
            ends = getattr(self, name)
            if len(ends) != 2 or ends[0] > ends[1]:
                raise InputError(f"--{name} takes two numbers, the lower first, not {','.join(map(str, ends))}.")
        if 0 < self.clone_weighed_rows < _FEWEST_WEIGHED:
            raise InputError(f"--clone_weighed_rows must be 0, or at least {_FEWEST_WEIGHED}.")
        if self.regimens == 1:
            raise InputError("--regimens 1 leaves no choice. Give 2 or more, or 0 for another route.")
