"""A noise model for each kind of column: against hand-worked values, and the true counterfactuals of simulators."""

import numpy as np
import pytest
from scipy.stats import norm

import fairdice
from fairdice.config.counterfactual import CounterfactualSettings
from fairdice.counterfactual.columns import NUMBER, Column, find_totals, kind_of
from fairdice.counterfactual.means import BLIND, NUMBERS, TRAINED, UNAWARE
from fairdice.counterfactual.mechanisms import COUPLINGS, Category, Predictor
from fairdice.counterfactual.numbers import _sinh_arcsinh
from fairdice.counterfactual.preprocessing import preprocess
from fairdice.models.features import linear

AUTO = CounterfactualSettings("auto", "linear")
RNG = np.random.default_rng(0)


def first_states(states, level):
    count = len(level)
    return fairdice.Dataset.from_arrays(
        observations=states, actions=np.arange(count) % 2, rewards=np.ones(count), terminals=level >= 0, sensitive=level
    )


def category(chances, ordered):
    """With these chances at the inputs 0 and 1."""
    x = np.array([[0.0], [1.0]])
    logits = Predictor(linear(x), np.linalg.solve(linear(x)(x), np.log(chances))[None])
    count = len(chances[0])
    return Category(logits, np.arange(count)[:, None] * 1.0, np.arange(count - 1) + 0.5, False, ordered, ())


def carried(model, value, coupling=0, count=40_000):
    """The shares of each value at input 1, for people with this one at input 0."""
    x = np.zeros((count, 1))
    noise = model.abduct(x, x + value, np.random.default_rng(0), np.full(count, coupling))
    assert (model.generate(x, noise) == value).all()
    return np.bincount(model.generate(x + 1, noise)[:, 0].astype(int), minlength=len(model.values)) / count


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (RNG.integers(2, size=(500, 1)), "yes-or-no"),
        (RNG.integers(5, size=(500, 1)), "ordinal"),
        (np.eye(3)[RNG.integers(3, size=500)], "unordered"),
        (RNG.poisson(2, size=(500, 1)), "count"),
        (RNG.normal(size=(500, 1)).clip(0), "number with ties"),
        (RNG.normal(size=(500, 1)), "number"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_columns_kind_is_read_from_its_values(values, kind):
    assert kind_of(values) == kind


def test_an_ordinal_value_keeps_its_interval_of_ranks():
    """Ranks 0.2 to 0.7 meet cells that end at 0.3, 0.5 and 1."""
    model = category([[0.2, 0.5, 0.3], [0.3, 0.2, 0.5]], ordered=True)
    assert carried(model, 1) == pytest.approx([0.2, 0.4, 0.4], abs=0.01)
    x = np.zeros((1, 1))
    means = [model.expect(x + 1, model.evidence(x, x + 1), kept).item() for kept in (0, 1)]
    assert means == pytest.approx([1.2, 1.2], abs=0.01)
    means = [model.expect(x + 1, model.evidence(x, x), kept).item() for kept in (0, 0.5, 1)]
    assert means == pytest.approx([1.2, 0.6, 0], abs=0.01)


def test_every_coupling_keeps_the_other_levels_chances_and_they_differ():
    chances = np.array([[0.2, 0.5, 0.3], [0.3, 0.2, 0.5]])
    model = category(chances, ordered=False)
    joints = [chances[0, :, None] * [carried(model, value, own) for value in range(3)] for own in range(COUPLINGS)]
    np.testing.assert_allclose(np.sum(joints, axis=1), [chances[1]] * COUPLINGS, atol=0.01)
    gumbel = [1 / np.maximum(*(chances / chances[:, [value]])).sum() for value in range(3)]
    np.testing.assert_allclose(np.diag(joints[0]), gumbel, atol=0.01)
    assert np.ptp([np.trace(joint) for joint in joints]) > 0.1


def test_the_likelihood_of_a_number_is_a_density_and_its_scores_are_its_slopes():
    t = np.linspace(-60, 200, 40_001)
    predictors = np.tile([0.3, -0.2, 0.5, -0.1, 0.2], (len(t), 1))
    family = _sinh_arcsinh(t)
    assert np.trapezoid(np.exp(family.log_likelihood(predictors)), t) == pytest.approx(np.sqrt(2 * np.pi))
    np.testing.assert_allclose(
        np.exp(family.log_likelihood(0 * predictors)) / np.sqrt(2 * np.pi), norm.pdf(t), atol=1e-9
    )
    near = np.abs(t) < 3
    for place, nudge in enumerate(1e-6 * np.eye(5)):
        slope = (family.log_likelihood(predictors + nudge) - family.log_likelihood(predictors - nudge)) / 2e-6
        np.testing.assert_allclose(family.slopes(predictors).score[near, place], slope[near], atol=1e-5)


def test_skewed_and_bounded_numbers_keep_their_rank():
    rng = np.random.default_rng(0)
    level = np.arange(4000) % 2
    u = rng.normal(size=(4000, 1, 2))
    z = np.arange(2)
    truth = np.dstack([np.exp(z + (0.5 + 0.4 * z) * u[:, :, 0]), 100 / (1 + np.exp(2 * z - 1.5 * u[:, :, 1]))])
    fair, how = preprocess(first_states(truth[np.arange(4000), level], level), AUTO, 0)
    assert list(how.about["columns"].values()) == ["quantiles on a log scale", "quantiles on a logit scale"]
    assert np.abs(np.log(fair.observations.reshape(truth.shape) / truth)).mean() < 0.03


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 0, 1]])
def test_a_total_stays_the_sum_of_its_parts(order):
    level = np.arange(4000) % 2
    parts = np.exp(np.array([[3, 2], [2.3, 2.7]]) + 0.4 * np.random.default_rng(0).normal(size=(4000, 1, 2)))
    truth = np.dstack([parts, parts.sum(axis=2)])[:, :, order]
    fair, how = preprocess(first_states(truth[np.arange(4000), level].round(2), level), AUTO, 0)
    assert list(how.about["columns"].values()).count("a sum of others") == 1
    assert np.abs(np.log(fair.observations.reshape(truth.shape) / truth)).mean() < 0.02


def test_one_huge_value_in_two_columns_makes_neither_a_total():
    states = np.random.default_rng(0).normal(size=(2000, 2))
    states[0] = 1e6
    assert find_totals(states, [Column("a", (0,), NUMBER), Column("b", (1,), NUMBER)]) == ([], None)


def test_a_floor_that_most_of_a_small_group_lies_on_counts_as_ties():
    level = 1 * (np.arange(2000) % 10 == 0)
    states = np.maximum(0, 3.5 - 4 * level + np.random.default_rng(0).normal(size=2000))
    how = preprocess(first_states(states[:, None], level), AUTO, 0)[1]
    assert list(how.about["columns"].values()) == ["number with ties"]


def test_converted_states_are_valid_and_follow_the_true_counterfactuals(cli):
    seen, truth = (
        fairdice.collect("CounterfactualServices", env_kwargs={"true_noise": known}, episodes=600) for known in (0, 1)
    )
    seen.save("log.npz")
    printed = cli("convert log.npz --counterfactual auto --cf_model linear --out fair.npz")
    assert "state2: count, state3 to state5: unordered" in printed.out and "one draw" in printed.err
    found, true = (own.observations.reshape(-1, 3, 5) for own in (fairdice.load_dataset("fair.npz"), truth))
    np.testing.assert_allclose(
        found[np.arange(len(seen)), seen.groups[seen.episode_of, 0]], seen.observations, rtol=1e-5
    )
    assert (found[:, :, 0] > 0).all() and (found[:, :, 1:] % 1 == 0).all() and (found[:, :, 2:].sum(axis=2) == 1).all()
    np.testing.assert_allclose(found.mean(axis=0), true.mean(axis=0), rtol=0.1, atol=0.05)


def test_leeway_sets_what_a_policy_is_told():
    """A number that z raises by 1, a flag that it raises from 30% to 70%, and z itself."""
    rng = np.random.default_rng(0)
    level = np.arange(20_000) % 2
    states = np.column_stack([level + rng.normal(size=len(level)), rng.random(len(level)) < 0.3 + 0.4 * level, level])
    how = preprocess(first_states(states, level), AUTO, 0)[1]
    assert list(how.about["columns"].values()) == ["the sensitive attribute", "additive", "yes-or-no"]
    state = np.array([[2.0, 1, 1]])
    for leeway, expected in (
        (BLIND, [[0, 0.3, 0], [1, 0.7, 1]]),
        (NUMBERS, [[1, 0.3, 0], [2, 0.7, 1]]),
        (TRAINED, [[1, 3 / 7, 0], [2, 1, 1]]),
        (UNAWARE, [[1.5, 5 / 7, 0], [2.5, 9 / 7, 1]]),
    ):
        model = how.model.with_leeway(leeway)
        np.testing.assert_allclose(model.told(state, model.start(state, np.ones(1, int)))[0], expected, atol=0.04)
