"""A log as the estimators see it. What they fit to it is fitted once, whatever policies are scored."""

import functools

import numpy as np

from fairdice.data.checks import check_action_count
from fairdice.data.dataset import Dataset, rows_of
from fairdice.data.store import LONG
from fairdice.data.timeline import timeline
from fairdice.diagnostics.confounders import STEP, confounders
from fairdice.diagnostics.stops import mere_cut_offs
from fairdice.diagnostics.tallies import tallies
from fairdice.maths.arrays import distinct_rows, one_hot, recur, sums_by
from fairdice.maths.f_tests import adds_nothing
from fairdice.maths.negative_controls import other_errors
from fairdice.models.directions import NEGLIGIBLE_SHARE, along_directions
from fairdice.models.inputs import (
    action_numbers,
    fold_units,
    lasting_inputs,
    state_inputs,
    step_inputs,
    varies_in_clusters,
)
from fairdice.models.levels import hidden_levels
from fairdice.models.stacking import calibrated, label_chances
from fairdice.models.support import least_support
from fairdice.models.traits import traits
from fairdice.ope.controls import FollowedTraits, followed_traits
from fairdice.ope.links import Links, within_log
from fairdice.ope.memory import delay_traces, lasting_errors
from fairdice.ope.prognosis import Outlook, Prognosis, outlook_model, prognosis
from fairdice.ope.rewards import ExpectedRewards, expected_rewards
from fairdice.ope.stages import stage_marks
from fairdice.ope.tabular import features_explain_more, means_so_far, misses, misses_the_past
from fairdice.transforms.accrued import accrued_features
from fairdice.transforms.allowed import split_allowed
from fairdice.transforms.censoring import complete_outcomes
from fairdice.transforms.centring import centred
from fairdice.transforms.missing import fill_missing

PURPOSE = "Scoring from a log"
MOST_DIRECTIONS = 128  # of the state, that an estimate follows
MOST_ROWS = 100_000
_FALSE_ALARMS = 1e-3
_MOST_SIMULATED_ROWS = 1_000_000
_MOST_PREDICTIONS = 10**8  # rows times actions times objectives


class Log:
    def __init__(
        self,
        dataset: Dataset,
        scored: np.ndarray,
        seed: int,
        choices: np.ndarray | None = None,
        allowed: np.ndarray | None = None,
        most_rows: int = _MOST_SIMULATED_ROWS,
    ) -> None:
        """(E,) `scored` marks the episodes to score on. The others only inform the models.

        `choices` are those of a rule, at each step. `allowed` has a row for each stored state, if the dataset has lost
        those flags. Of a very large log, random episodes are kept.
        """
        check_action_count(dataset.task.actions)
        self.seed = seed
        self.kept = _affordable(dataset, scored, seed, most_rows)
        self.scored = np.flatnonzero(scored[self.kept])
        rows = rows_of(dataset.episode_starts, self.kept)
        self.choices = None if choices is None else choices[rows]
        self.raw = dataset.select(self.kept)
        self.raw_line = timeline(self.raw, PURPOSE)
        self.centred = centred(self.raw)
        self.origin = np.broadcast_to(self.centred.task.origin or 0.0, dataset.task.observation_shape)
        filled = fill_missing(split_allowed(self.centred)[0])[0].replace(outlived=mere_cut_offs(dataset)[self.kept])
        self.censoring = complete_outcomes(filled, seed) if np.isnan(filled.rewards).any() else None
        self.data = self.censoring.data if self.censoring else filled
        """With nothing missing, and less the `origin`."""
        self.line = timeline(self.data, PURPOSE)
        allowed = split_allowed(dataset)[1] if allowed is None else allowed
        self._allowed = np.zeros((len(self.line.states), 0)) if allowed is None else allowed[self.places_in(dataset)]
        person = lasting_inputs(self.data)[self.line.episode]
        self._seen = np.column_stack([self.line.states, self._lasting_flags(), person])

    @functools.cached_property
    def x(self) -> np.ndarray:
        """(R, D) each state of the timeline, what it allows, the person's group and site, and any hidden levels.

        Those are beyond the `traits`. Where decisions follow a trait, a level would seem to be moved by them.
        """
        found = hidden_levels(self.data, self.line)
        if found and self.traits.size:
            found = {} if self.followed_traits else hidden_levels(self.data, self.line.beside(self.traits))
        levels = [own.values for entry, own in found.items() if entry < self.line.states.shape[1]]
        return np.column_stack([self._seen, *levels])

    def _lasting_flags(self) -> np.ndarray:
        """(R, C) the flags of allowed actions that carry a memory which the state lacks, as of a past operation."""
        flags = 1.0 * self._allowed
        rows = np.flatnonzero(self.line.continued & ~self.data.terminals)
        if not (flags.size and len(rows)):
            return flags[:, :0]
        at = self.line.steps[rows]
        state = np.column_stack([along_directions(self.line.states[at + 1], MOST_DIRECTIONS), np.ones(len(at))])
        before = np.hstack([flags[at], action_numbers(self.data)[rows]])
        return flags[:, adds_nothing(state, before, flags[at + 1]) < _FALSE_ALARMS]

    def places_in(self, dataset: Dataset) -> np.ndarray:
        """(R,) where its states stand among the observations, and then the extra ones, of the dataset it came from."""
        line = self.line
        rows = rows_of(dataset.episode_starts, self.kept)
        places = np.empty(len(line.states), int)
        places[line.steps[line.continued] + 1] = dataset.successors[rows[line.continued]]
        places[line.steps] = rows
        return places

    def _with_context(self, x: np.ndarray) -> np.ndarray:
        """A rule may have read a column that is not in the state, so its choice is an input too.

        So is what was allowed, which drove the logged decisions and may drive the outcomes.
        """
        parts = [x]
        if self.choices is not None:
            parts.append(one_hot(self.choices, self.data.task.actions.size))
        return np.hstack([*parts, self._allowed[self.line.steps]])

    @functools.cached_property
    def behaviour(self) -> np.ndarray:
        """(N, A) the behaviour policy's estimated chances, cross-fitted."""
        data = self.data
        x = self._with_context(step_inputs(data))
        return label_chances(x, data.actions, data.task.actions.size, fold_units(data), self.seed)

    @functools.cached_property
    def calibrated_behaviour(self) -> np.ndarray:
        """(N, A) the same, with 0 for what the log never does in such states. A row sums to about 1."""
        shares = [calibrated(own, self.data.actions == action) for action, own in enumerate(self.behaviour.T)]
        return np.transpose(shares)

    @functools.cached_property
    def seldom_taken(self) -> np.ndarray:
        """(N, A) where the log takes an action far less often than a uniform choice would, or was sure of another."""
        data = self.data
        count = data.task.actions.size
        seldom = self.calibrated_behaviour * count < least_support(data.episodes)
        if data.propensities is None:
            return seldom
        return seldom | ((data.propensities == 1)[:, None] & (one_hot(data.actions, count) == 0))

    @functools.cached_property
    def propensities(self) -> np.ndarray:
        """(N,) the logged action's chance: known, or else estimated."""
        known = self.data.propensities
        return self.behaviour[np.arange(len(self.data)), self.data.actions] if known is None else known

    @functools.cached_property
    def traits(self) -> np.ndarray:
        """(R, C) each person's lasting `traits`, as far as their earlier steps show them. No action moves those."""
        return traits(self.data, self.line, self._seen)

    @functools.cached_property
    def _rewards(self) -> ExpectedRewards:
        """The action before is no input, for the reason that `memory.py` gives."""
        data = self.data
        x = np.hstack([self._with_context(state_inputs(data)), self.traits[self.line.steps]])
        behaviour = self.behaviour if data.propensities is None else None
        return expected_rewards(data, x, behaviour, np.isin(data.episode_of, self.scored), self.seed)

    @property
    def expected_rewards(self) -> np.ndarray:
        """(N, A, K), cross-fitted. Only those of the scored episodes are sure to be known."""
        return self._rewards.expected

    @property
    def missed_rewards(self) -> np.ndarray:
        """(N, K) the part of those that only a row's neighbours showed."""
        return self._rewards.missed

    @functools.cached_property
    def reward_errors(self) -> np.ndarray:
        """(N, K) those of the `expected_rewards`, and 0 where they are not known."""
        data = self.data
        return np.nan_to_num(data.rewards - self.expected_rewards[np.arange(len(data)), data.actions])

    @functools.cached_property
    def staying_errors(self) -> np.ndarray:
        """(N, 1) whether an episode goes on, less its chance, and 0 where that is not known."""
        links = self.whole.links
        return links.known[:, None] * (links.staying[:, None] - self.outlook.staying[self.line.steps])

    @functools.cached_property
    def followed_traits(self) -> FollowedTraits | None:
        """Unless the decisions ignore those, or their propensities are known."""
        data = self.data
        if not (data.task.actions.discrete and data.propensities is None and self.traits.size):
            return None
        return followed_traits(data, self.line, self.traits, self._surprises)

    @property
    def _surprises(self) -> np.ndarray:
        return one_hot(self.data.actions, self.data.task.actions.size) - self.behaviour

    @functools.cached_property
    def traces(self) -> np.ndarray:
        """(R, C) the `delay_traces` of the steps that led to each state."""
        data = self.data
        line = self.line
        ends_early = data.terminals[self.whole.links.known > 0].any()
        errors = np.hstack([self.reward_errors, self.staying_errors * ends_early])
        sides = self.followed_traits.sides if self.followed_traits else other_errors
        after = delay_traces(data, self._surprises, errors, sides)
        found = np.zeros((len(line.states), after.shape[1]))
        found[line.steps[line.continued] + 1] = after[line.continued]
        return found

    @functools.cached_property
    def stages(self) -> np.ndarray:
        """(R, S) the `stage_marks`."""
        return stage_marks(self.data, self.line)

    @property
    def whole(self) -> "Part":
        """All its episodes, scored or not."""
        return Part(self, np.arange(self.data.episodes))

    @functools.cached_property
    def prognosis(self) -> Prognosis:
        return prognosis(self.x, self.data, self.line, self.whole.links)

    @functools.cached_property
    def outlook(self) -> Outlook:
        """The prognosis's, but given the traits too."""
        if not self.traits.size:
            return self.prognosis.outlook
        x = np.hstack([self.x, self.traits])
        return outlook_model(x[self.line.steps], self.data, self.whole.links)(x)

    @functools.cached_property
    def misses_prognosis(self) -> bool:
        return lasting_errors(self.data, self.reward_errors)

    @functools.cached_property
    def keeps_tally(self) -> bool:
        """Whether an entry that the actions move stands in for a lasting confounder."""
        return bool(tallies(self.data))

    @functools.cached_property
    def states(self) -> np.ndarray:
        """(R,) a number for each distinct state."""
        return distinct_rows(self.x)

    @functools.cached_property
    def suits_table(self) -> bool:
        """Where those recur. Not if its counts would mix sites or times, it misses the past, or features do better.

        Plain means of the past are quicker to test than the traits, so they go first.
        """
        data = self.data
        if data.calendar is not None:
            return False
        if data.propensities is None and (varies_in_clusters(data) or STEP in confounders(data)):
            return False
        at = self.line.steps
        states = self.states[at]
        if misses_the_past(states, data) or self.keeps_tally:
            return False
        if misses(states, data, self.line, means_so_far(data)) and misses(states, data, self.line, self.traits[at]):
            return False
        return not features_explain_more(self.x, self.states, data, self.line)

    @functools.cached_property
    def action_shares(self) -> np.ndarray:
        """(N, A) how often the log takes each action in such a state: counted where states recur, else estimated."""
        states = self.states[self.line.steps]
        if not recur(states, self.data.episode_of):
            return self.behaviour
        counts = sums_by(states, one_hot(self.data.actions, self.data.task.actions.size), states.max() + 1)[states]
        return counts / counts.sum(axis=1, keepdims=True)


class Part:
    """Some episodes of a log, on which a policy is scored."""

    def __init__(self, log: Log, episodes: np.ndarray) -> None:
        """`episodes` rise."""
        self.log = log
        self.episodes = episodes
        self.rows = rows_of(log.data.episode_starts, episodes)
        self.places = rows_of(log.line.starts, episodes)
        """Of its states, in the log's timeline."""
        self.data = log.data.select(episodes)
        self.line = log.line.select(episodes)
        self.x = log.x[self.places]

    def sums(self, values: np.ndarray) -> np.ndarray:
        """(E, ...) over each episode's steps, from (N, ...)."""
        return np.add.reduceat(values, self.data.episode_starts[:-1], dtype=np.float64)

    @functools.cached_property
    def links(self) -> Links:
        return within_log(self.data, self.line)

    @functools.cached_property
    def whitened(self) -> np.ndarray:
        """(N, P) its steps' `x`, along their main directions."""
        return along_directions(self.x[self.line.steps], MOST_DIRECTIONS, least_share=NEGLIGIBLE_SHARE)

    @functools.cached_property
    def with_history(self) -> np.ndarray:
        """`x` and, in long episodes where no state comes back, features of the return so far (Roijers et al., 2018)."""
        if self.data.lengths.mean() < LONG or recur(self.log.states[self.places][self.line.steps], self.rows):
            return self.x
        paid = np.zeros((len(self.x), self.data.rewards.shape[1]), np.float32)
        paid[self.line.steps] = self.data.rewards
        return np.hstack([self.x, accrued_features(paid, self.line.starts)[1]])


def scored_parts(log: Log, folds: np.ndarray | None) -> list[Part]:
    """The scored episodes or, given the (E,) `folds` of its dataset, each of those."""
    if folds is None:
        return [Part(log, log.scored)]
    return [Part(log, np.flatnonzero(folds[log.kept] == number)) for number in range(folds.max() + 1)]


def _affordable(dataset: Dataset, scored: np.ndarray, seed: int, most: int) -> np.ndarray:
    """The positions of a random part of the scored episodes, and of the others."""
    space = dataset.task.actions
    if space.discrete:
        most = min(MOST_ROWS, _MOST_PREDICTIONS // (space.size * dataset.rewards.shape[1]))
    order = np.random.default_rng([seed, 5]).permutation(dataset.episodes)
    sides = order[scored[order]], order[~scored[order]]
    lengths = dataset.lengths
    return np.sort(np.concatenate([side[np.cumsum(lengths[side]) - lengths[side] < most] for side in sides]))
