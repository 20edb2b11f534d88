"""What keeps earlier releases' configs, runs and sweeps, and FairDICE's own command lines, working."""

from collections.abc import Iterator
from dataclasses import dataclass

from fairdice.base.errors import InputError
from fairdice.config.fields import Flags, pick, setting
from fairdice.config.registry import AUTO

CONFIG_VERSION = 4
_EVERY_LEARNER = "*"
_CLONING: dict[str, object] = {
    "policy_network": "likelihood",
    "ensemble": 3,
    "input_noise": 0.008,
    "action_knee": 0.03,
    "rotate_every": 40,
    "see_allowed": False,
}
_ADDED: dict[int, dict[str, dict[str, object]]] = {
    2: {AUTO: {"value_cut": 1.0, "caution": 0.0, "guard_slow": False}},
    3: {AUTO: {"ensemble": 1, "doubt": 0.0, "kinship": 0.0}},
    4: {
        _EVERY_LEARNER: {
            "estimator": "direct",
            "welfare": "alpha",
            "joint_actions": False,
            "detect_extraction": False,
            "relative": False,
            "check_forecast": False,
            "cf_by_column": False,
            "max_unfairness": None,
            "unfairness_curve": False,
            **dict.fromkeys(("gini_weights", "across_welfare", "fair_across", "floor", "cap", "budget", "reference")),
            **dict.fromkeys(("cross_fit", "propensity_column", "cluster_column")),
            **dict.fromkeys(("encoding", "delimiter", "header_row")),
            **dict.fromkeys(("eval_gamma", "eval_preference", "eval_alpha", "eval_criterion")),
            **dict.fromkeys(("eval_welfare", "eval_gini_weights")),
        },
        **dict.fromkeys(("fairdice", "optidice", "bc"), _CLONING),
        **{name: {"pace_behaviour": False} for name in ("cf-fqi", "fqi-full", "fqi-unaware")},
        "fairdice-tabular": {"see_allowed": False},
        "fair-iql": _CLONING | {"see_step": False, "tie_softness": 0.0},
        "fair-cql": _CLONING | {"see_step": False},
        AUTO: {
            "policy_network": "likelihood",
            "see_allowed": False,
            "reference_costs": False,
            "power_mean": False,
            "front_points": 0,
            "front_episodes": 3,
            "compare_candidates": False,
            "max_compared_size": 10**7,
            "choice_folds": 5,
            "tree_leaves": [2, 4],
            "min_leaf_rows": 30,
            "finite_temperature": 0.01,
            "boosting_rate": 0.2,
            "boosting_leaves": 4,
            "boosting_rounds": 100,
            "foresight_rounds": 0,
            "partway_shares": [0.5, 0.25],
            "dice_shares": [0.7, 0.4, 0.15],
            "dose_levels": 100,
            "dose_quantiles": 32,
            "dose_bandwidth": 0.75,
            "max_planned_states": 0,
            "tail_share": 0.0,
            "regimens": 0,
            "separation_z": 3.0,
            "floor_margin": 1.5,
            "lenience": 0.0,
            "max_unexplained": 0.3,
            "judging_models": 3,
            "model_components": 1,
            "judging_rollouts": 512,
            "planning_rounds": 8,
            "imitation_rounds": 3,
            "enough_gain": 0.98,
            "min_episodes": 8,
            "weighed_rows": 500000,
            "solved_rows": 20000,
            "beta_halvings": [-3, 12],
            "stalled_gain": 0.002,
            "concentrated_share": 0.2,
            "neural_value_z": 2.0,
            "max_features": 200,
            "max_coefficients": 800,
            "state_components": 96,
            "recurring_visits": 5,
            "behaviour_draws": 4,
            "shaping_features": 100,
            "min_state_effect": 0.005,
            "state_effect_z": 1.0,
            "forecast_steps": 10**9,
            "max_ratio": 100.0,
            "state_weight_range": [0.1, 10.0],
            "min_row_weight": 0.002,
            "partial_out": False,
            "local_beta": False,
            "self_normalise": False,
            "negative_controls": False,
            "myopic_path": False,
            "check_returns": False,
            "contradiction_z": 3.0,
            "slow_steps": 100,
            "slow_tail": 0.02,
            "harmless_drift": 0.5,
            "far_share": 0.3,
            "random_modes": 0.2,
            "min_control_steps": 20,
            "embedding_size": 8,
            "embedding_scale": 5.0,
            "embedding_noise": 0.1,
            "noise_by_change": False,
            "action_knee": 0.03,
            "rotate_every": 40,
            "model_knee": 1e9,
            "opening_share": 0.15,
            "opening_steps": 30,
            "clone_every": 16,
            "clone_weighed_rows": 30000,
            "members_apart": False,
            "finalists": [32, 8],
            "final_rollouts": 128,
            "rollout_noise": [0.5, 2.5],
            "rollout_noise_decay": 3.0,
            "noise_probes": 16,
            "min_noise_scale": 0.25,
            "tolerated_exits": 0.1,
            "min_disagreement": 0.003,
            "neighbour_episodes": 10,
            "min_mixture_gain": 0.05,
            "min_mixture_chance": 0.02,
        },
    },
}
"""By version and learner, new settings with the values under which an earlier config keeps its meaning."""


def upgraded(values: Flags, version: int) -> dict[str, object]:
    """A stored config of that version, with the settings that have been added since."""
    found = dict(values)
    for later in range(version + 1, CONFIG_VERSION + 1) if "learner" in values else ():
        found = _ADDED[later].get(_EVERY_LEARNER, {}) | _ADDED[later].get(str(values["learner"]), {}) | found
    return found


def point_spellings(given: Flags) -> Iterator[Flags]:
    """The settings that a sweep's point was given, as this release spells them, and then as each earlier one could."""
    learner = given["learner"]
    if learner == AUTO and "beta" not in given:
        given = {**given, "learner": "fairdice"}  # as it was typed
    yield given
    for version in range(CONFIG_VERSION, 1, -1):
        common = {name: value for name, value in _ADDED[version].get(_EVERY_LEARNER, {}).items() if name in given}
        added = common | _ADDED[version].get(learner, {})
        if any(given.get(name) != value for name, value in added.items()):
            return
        given = {name: value for name, value in given.items() if name not in added}
        yield given


def flags_before_auto(stored: Flags, learner: str, given: Flags) -> Flags:
    """What resumes a run that `fairdice train` began before auto was the default. Empty for any other run.

    `given` are the settings that the user named, then or now, for this `learner`.
    """
    if (stored["learner"], learner) != ("fairdice", AUTO) or "beta" in given or given.keys() - stored.keys():
        return {}
    return {"learner": "fairdice", "beta": stored["beta"]}


@dataclass(frozen=True)
class FormerSettings:
    """Flags of FairDICE's scripts that have no job here. Each help text says what to do instead.

    Any value passes, since a user's own learner may share a name.
    """

    discrete: str | None = setting(None, "The kind of action is read from the log, or from --action_type.")
    lr: str | None = setting(None, "Set --policy_lr, --nu_lr and --mu_lr.")
    max_seq_len: str | None = setting(
        None, "Evaluation runs to the time limit, which --env_kwargs may set as `horizon`."
    )
    mode: str | None = setting(None, "`fairdice evaluate RUN` scores a saved policy.")
    load_path: str | None = setting(None, "`fairdice evaluate RUN` scores a saved policy.")


def refuse_evaluation(unused: Flags) -> None:
    former = pick(FormerSettings, unused)
    if former.mode == "eval" or former.load_path:
        raise InputError("--mode eval and --load_path would not train. Use `fairdice evaluate RUN`.")
