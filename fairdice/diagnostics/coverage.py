"""Whether a log shows enough alternatives for any method to improve on it."""

import numpy as np

from fairdice.base.errors import listing
from fairdice.data.dataset import Dataset
from fairdice.maths.arrays import distinct_rows
from fairdice.models.features import linear
from fairdice.models.least_squares import LeastSquares

ONE_ACTION_PER_STATE = (
    "The log shows one action per state: its action is all but determined by the observation. With no coverage of "
    "alternatives, no offline method can promise to improve on it."
)
_SAME_PEOPLE = (
    "Several episodes start in the very same state. If they are the same person, name that person with "
    "--cluster_column."
)
_SAMPLE = 20_000
_CLASSIFIER_ROWS = 4000
_FEWEST_ROWS = 100
_DETERMINED = 0.9
_RARE_SHARE = 0.01
_UNSURE_SHARE = 0.25
_DISTINCT_SHARE = 0.75


def coverage_warnings(dataset: Dataset) -> list[str]:
    space = dataset.task.actions
    warnings = []
    if space.discrete:
        counts = np.bincount(dataset.actions, minlength=space.size)
        rare = [f"{space.labels[a]} ({counts[a]} times)" for a in np.flatnonzero(counts < _RARE_SHARE * counts.mean())]
        if rare:
            warnings.append(f"The log hardly shows the action(s) {listing(rare)}, so their effect cannot be learned.")
    if _one_action_per_state(dataset):
        warnings.append(ONE_ACTION_PER_STATE)
        if _people_come_back(dataset):
            warnings.append(_SAME_PEOPLE)
    return warnings


def _people_come_back(dataset: Dataset) -> bool:
    """Whether a table has many different first states, each in a few episodes."""
    if not dataset.task.columns or dataset.clusters is not None:
        return False
    firsts = np.nan_to_num(dataset.observations[dataset.episode_starts[:-1]])
    return _FEWEST_ROWS <= distinct_rows(firsts).max() < _DISTINCT_SHARE * dataset.episodes


def _one_action_per_state(dataset: Dataset) -> bool:
    """Whether repeated states always repeat their action or, failing repeats, a linear rule predicts the action."""
    rows = np.random.default_rng(0).choice(len(dataset), min(len(dataset), _SAMPLE), replace=False)
    if np.prod(dataset.task.observation_shape) > 1000:
        return False
    states = np.nan_to_num(dataset.observations[rows].reshape(len(rows), -1).astype(np.float64))
    actions = dataset.actions[rows].reshape(len(rows), -1)
    if (actions == actions[:1]).all():
        return True
    state = distinct_rows(states)
    if state.max() + 1 <= len(rows) / 2:
        return bool(distinct_rows(np.column_stack([state, actions])).max() == state.max())
    if len(rows) < _FEWEST_ROWS:
        return False
    if dataset.task.actions.discrete:
        return _follows_rule(states[:_CLASSIFIER_ROWS], actions[:_CLASSIFIER_ROWS, 0])
    return _regression_skill(states, actions) > _DETERMINED


def _regression_skill(states: np.ndarray, actions: np.ndarray) -> float:
    """The share of a constant guess's error that a linear rule removes: fitted on even rows, tested on odd ones."""
    features = linear(states)(states)
    even = np.arange(len(states)) % 2 == 0
    errors = (features @ LeastSquares(features, np.zeros(len(even)), 1, even)(actions)[0] - actions)[~even]
    return 1 - float(np.sqrt(np.square(errors).mean(axis=0).sum() / actions.var(axis=0).sum()))


def _follows_rule(states: np.ndarray, actions: np.ndarray) -> bool:
    """Whether logistic regression has as much skill, and errs only where it is unsure.

    Exceptions that fall anywhere, such as a few changes of a treatment that is mostly kept, do show the alternatives.
    """
    from scipy import optimize, special

    features = linear(states)(states)
    choices = int(actions.max()) + 1
    targets = actions[::2, None] == np.arange(choices)[None]

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        log_p = special.log_softmax(features[::2] @ flat.reshape(-1, choices), axis=1)
        gradient = features[::2].T @ (np.exp(log_p) - targets)
        return 0.01 * flat @ flat - log_p[targets].sum(), 0.02 * flat + gradient.ravel()

    weights = optimize.minimize(
        loss, np.zeros(features.shape[1] * choices), jac=True, method="L-BFGS-B", options={"maxiter": 60}
    ).x
    logs = special.log_softmax(features[1::2] @ weights.reshape(-1, choices), axis=1)
    wrong = logs.argmax(axis=1) != actions[1::2]
    sure = logs.max(axis=1) >= np.quantile(logs.max(axis=1), _UNSURE_SHARE)
    skill = 1 - wrong.mean() / max(1 - np.bincount(actions).max() / len(actions), 1e-9)
    return bool(skill > _DETERMINED and wrong[sure].mean() < _RARE_SHARE)
