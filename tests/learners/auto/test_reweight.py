"""The pieces of DICE reweighting, each against an independent calculation."""

import numpy as np
import pytest
from tasks import episodes, inventory, orders_too_little, stock, visits

import fairdice
from fairdice.config.auto import AutoConfig
from fairdice.data.store import build_store
from fairdice.learners.auto.compare.discrete import DiscreteProblem
from fairdice.learners.auto.reweight import validation
from fairdice.learners.auto.reweight.beta_path import weights_at
from fairdice.learners.auto.reweight.real_returns import real_advantages
from fairdice.learners.auto.reweight.resampling import weighed
from fairdice.learners.auto.reweight.slow_states import drifts_out_of_support, slow_entries
from fairdice.learners.auto.reweight.td_errors import Lstd, td_errors
from fairdice.learners.auto.reweight.transitions import read_transitions
from fairdice.learners.auto.reweight.validation import Changes, Gains, trusted
from fairdice.models.least_squares import leverage_root, thinness
from fairdice.welfare.alpha_fair import AlphaFair

CONFIG = AutoConfig(gamma=0.997)


def test_a_late_peak_on_a_few_heavy_rows_is_not_trusted():
    gains, errors = np.array([0.05, 0.1, 0.12, 0.13, 0.58]), np.array([0.005, 0.015, 0.03, 0.06, 0.2])
    shares = np.array([0.9, 0.6, 0.3, 0.1, 0.01])
    assert trusted(Gains(gains, errors), shares < 0.2).value.tolist() == [0.05, 0.1, 0.12]
    assert len(trusted(Gains(gains, gains / 10), shares < 0.2).value) == 5


def advantage(data, shrink):
    log = read_transitions(build_store(data), 10**6, 96)
    delta = Lstd(log, 0.997).td_errors(log.reward, slow_entries(log, CONFIG) & shrink)[:, 0]
    return delta[log.action == 1].mean() - delta[log.action == 0].mean()


def test_a_slow_entrys_worth_is_dropped_if_it_is_noise_and_kept_if_it_is_real():
    plain, shrunk = (np.array([advantage(stock(seed), shrink) for seed in range(6)]) for shrink in (False, True))
    assert np.abs(shrunk - 1).max() < 0.06 and np.abs(plain - 1).max() > 0.3
    # The 0.1 of stock pays 2 a unit at each step, until it has decayed and been discounted away.
    real = np.mean([advantage(stock(seed, worth=2), True) for seed in range(6)])  # one log errs by a tenth
    assert real == pytest.approx(1 + 0.2 * 0.997 / (1 - 0.997 * 0.995), rel=0.1)


def test_a_reward_that_the_linear_value_explains_exactly_has_no_say_in_the_neural_value():
    """The TD errors of a constant reward are rounding, which differs between CPUs."""
    log = read_transitions(build_store(stock(0)), 10**6, 96)
    for constant in (1.0, 1e4 / 3):
        rewards = np.hstack([log.reward, np.full(log.reward.shape, constant)])
        found = td_errors(log, rewards, CONFIG, slow_entries(log, CONFIG), 0)[:, 0]
        np.testing.assert_allclose(found, Lstd(log, 0.997).td_errors(rewards, slow_entries(log, CONFIG))[:, 0])


def test_a_policy_drifts_out_of_support_if_it_would_carry_a_slow_entry_beyond_the_log():
    """Taking the action at a rate p moves the stock's discounted mean by 12.5 (p - 0.1). The log's spread is 0.3."""
    log, rates = read_transitions(build_store(stock(0)), 10**6, 96), np.array([0.1, 0.12, 0.2, 0.02])
    odds = np.where(log.action[:, None], rates / 0.1, (1 - rates) / 0.9)
    assert drifts_out_of_support(log, slow_entries(log, CONFIG), odds, CONFIG).tolist() == [False, False, True, True]


def test_two_betas_are_compared_on_the_same_episodes():
    luck = np.random.default_rng(0).normal(size=(100, 1))
    changes = Changes(np.stack([luck, luck + 0.01]), np.ones(1), AlphaFair(0, np.ones(1), np.ones(1)))
    assert changes.gains()[1] == pytest.approx([0.1, 0.1], rel=0.1)
    np.testing.assert_allclose(changes.gains(luck), [[0, 0.01], [0, 0]], atol=1e-12)


def test_loans_that_pay_at_once_are_made_although_they_move_a_slow_state():
    """A loan to a group with return R adds p / R + (2 p - 1) / profit to the welfare. The three returns are alike.

    So it pays at p = 0.45 and loses at 0.2 or less. The log lends to all of those a twentieth of the time.
    """
    world = {"horizon": 500}
    data = fairdice.collect("Lending", quality="max-utility", action_noise=0.1, episodes=60, env_kwargs=world)
    store = build_store(data)

    def lending(myopic_path):
        log, (found,) = weighed(store, AutoConfig(gamma=0.998, myopic_path=myopic_path), 10**6, 0)
        score = data.observations[log.rows, :7].argmax(axis=1)
        assert found.myopic == myopic_path
        return [np.average(log.action[rows], weights=found.weights[rows]) for rows in (score < 2, score == 2)]

    losing, paying = lending(True)
    assert losing < 0.035 and paying > 0.08
    assert lending(False)[1] < 0.07


@pytest.mark.parametrize("worth", [-2, -0.2])
def test_what_pays_at_once_is_refused_if_it_costs_more_later(worth):
    """The action pays 1, and its stock then 12.5 times the `worth`. The log takes it a tenth of the time."""
    log, (found,) = weighed(build_store(stock(0, worth)), AutoConfig(gamma=0.997, alpha=0), 10**6, 0)
    assert not found.myopic and np.average(log.action, weights=found.weights) < 0.09


def test_the_returns_that_follow_show_the_cost_of_a_hidden_stock():
    """The action pays 1. Its stock of 0.1 costs 0.5 a unit at each later step, and decays by 0.5% a step."""
    log = read_transitions(build_store(stock(0, -0.5, count=400, seen=False)), 10**6, 96)
    real = real_advantages(log, log.reward, 0.997, 0)[:, 0]
    later = np.mean([np.sum(0.995 ** np.arange(steps)) for steps in range(300)])
    assert real[log.action == 1].mean() - real[log.action == 0].mean() == pytest.approx(1 - 0.05 * later, rel=0.15)


@pytest.mark.parametrize(
    ("worth", "check_returns", "more"), [(-0.5, True, False), (-0.5, False, True), (0, True, True)]
)
def test_a_gain_stands_unless_the_returns_that_followed_contradict_it(worth, check_returns, more):
    config = AutoConfig(gamma=0.997, alpha=0, check_returns=check_returns)
    log, (found,) = weighed(build_store(stock(0, worth, seen=False)), config, 10**6, 0)
    assert found.contradicted != more
    assert (np.average(log.action, weights=found.weights) > 0.12) == more


def test_where_the_log_is_thin_no_orders_pile_up_a_stock_that_never_sells():
    """Orders above the mean demand of 2 would never let a stock above 6 fall again. The log has few such rows.

    With one beta for all states, two logs of the first eight fall into that trap. This is one.
    """

    def orders(local_beta):
        data = episodes(*inventory(orders_too_little, 100, 200, seed=4))
        log, (found,) = weighed(build_store(data), AutoConfig(gamma=0.995, local_beta=local_beta), 10**6, 0)
        stock = data.observations[log.rows, 0]
        return [np.average(log.action[rows], weights=found.weights[rows]) for rows in (stock < 1, stock > 6)]

    empty, full = orders(True)
    assert empty > 2 and full < 1.5 and orders(False)[1] > 2.5


@pytest.mark.parametrize("compare_candidates", [True, False])
def test_either_route_improves_an_inventory_and_gives_the_gain_in_an_episodes_profit(compare_candidates):
    run = fairdice.train(episodes(*inventory(orders_too_little, 300, 50)), compare_candidates=compare_candidates)
    actor, auto = run.policy.start(1000, seed=0), run.summary["auto"]
    orders = (lambda state, _: actor.choose(state), orders_too_little)
    ours, logged = (inventory(order, 1000, 50, 1)[2].sum(axis=1).mean() for order in orders)
    low, high = auto["interval"] if compare_candidates else auto["gain"] * np.array([1 / 1.35, 1 / 0.65])
    assert ours - logged > 8 and 0 < low < ours - logged < high


def test_a_candidate_that_drives_the_chain_to_diverge_has_no_gain(monkeypatch):
    """Always ordering the same piles up stock, far beyond what this small log shows. Its scores are made to explode."""
    scores = DiscreteProblem.scores

    def exploding(problem, probabilities, part):
        constant = probabilities is not None and np.ptp(probabilities, axis=0).max() == 0
        return scores(problem, probabilities, part) * (1e9 if constant else 1)

    monkeypatch.setattr(DiscreteProblem, "scores", exploding)
    auto = fairdice.train(episodes(*inventory(orders_too_little, 60, 20)), max_unexplained=0).summary["auto"]
    assert {own["name"]: own["gain"] for own in auto["candidates"]}["constant rule"] is None
    assert all(abs(own["gain"] or 0) < 1000 for own in auto["candidates"])


def claims(data, **settings):
    return fairdice.train(data, total_train_steps=1, regimens=0, **settings).summary["auto"]["improves"]


def test_two_doses_that_only_follow_the_prognosis_seldom_earn_a_claim_once_that_is_partialled_out():
    def log(seed):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(3000, 1, 6))
        prognosis = np.floor(x[:, :, :1]) + (x[:, :, 1:2] > 0)
        return episodes(x, rng.normal(prognosis, 0.4, (3000, 1, 2)), rng.normal(5 + prognosis, 0.5))

    plain, partial = (sum(claims(log(seed), partial_out=own) for seed in range(4)) for own in (False, True))
    assert plain == 4 and partial <= 1


def test_a_prognosis_that_the_state_lacks_is_found_by_its_other_steps():
    data = visits(0, lambda prognosis, rng: rng.normal(prognosis)[:, :, None], seen=False)[0]
    assert claims(data, negative_controls=False) and not claims(data)


def test_held_out_weights_are_scaled_down_to_a_mean_of_1(monkeypatch):
    """So weights that are ten times too heavy there claim about the whole effect, of 8 steps times 1 / 2."""
    data = visits(0, lambda prognosis, rng: rng.integers(2, size=prognosis.shape), lambda treated: treated)[0]
    monkeypatch.setattr(validation, "weights_at", lambda *given: [10 * own for own in weights_at(*given)])
    runs = (
        fairdice.train(data, compare_candidates=False, self_normalise=own, total_train_steps=1) for own in (False, True)
    )
    plain, normalised = (run.summary["auto"]["gain"] for run in runs)
    assert plain > 30 and 3 < normalised < 6


def test_thinness_is_how_much_rarer_a_category_is_than_the_mean_one():
    features = np.eye(3)[np.repeat([0, 1, 2], [2600, 300, 100])]
    assert thinness(np.eye(3), leverage_root(features)) == pytest.approx([1, 1000 / 300, 10], rel=0.01)
