"""Offline scores as tables: each policy beside its references, overall and group by group."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fairdice.base.errors import listing
from fairdice.base.files import Stored
from fairdice.config.evidence import Terms
from fairdice.reports.formatting import CANNOT_TELL, Table, with_interval
from fairdice.sweeps.ranking import Setting

LOGGED = "logged practice"
_MOST_COLUMNS = 8
_MOST_ACTIONS = 12


class Yardstick(NamedTuple):
    """One measure that several policies' scores share."""

    key: str
    title: str


def offline_scores(settings: Sequence[Setting]) -> dict[str, Stored]:
    """By label, the offline scores of each setting's first finished seed. Its intervals are over individuals."""
    found: dict[str, Stored] = {}
    for setting in (setting for setting in settings if setting.finished):
        if "intervals" in (scores := setting.finished[0].run.summary["offline"] or {}):
            found[setting.label] = {"terms": Terms.of(setting.values)._asdict(), **scores}
    return found


def terms_of(scores: Stored) -> Terms:
    return Terms.stored(scores["terms"])


def span(scores: Stored) -> str:
    """How a return is made of rewards."""
    if scores.get("longest") == 1:
        return "of the one decision"
    return "summed over the follow-up" + (f" of up to {scores['longest']:,} steps" if "longest" in scores else "")


def yardstick(evidence: Mapping[str, Stored]) -> Yardstick:
    """The discounted value if all agree on what it means, else the plain sum."""
    first = next(iter(evidence.values()))
    single = len(first["objectives"]) == 1
    terms = terms_of(first)
    if len({terms_of(scores).of_value for scores in evidence.values()}) > 1:
        return Yardstick("total_return", f"Return, {'' if single else 'all outcomes alike, '}{span(first)}")
    details = [] if single and terms.preference is None else [terms.describe_weights()]
    details += [
        span(first) if first.get("longest") == 1 else f"discounted by {terms.gamma:g} a step, over the follow-up"
    ]
    return Yardstick("value_within_log", f"Value, {', '.join(details)}")


def estimate(scores: Stored, name: str, index: int | None = None) -> np.ndarray:
    """A figure and the ends of its interval, with NaN for what is missing."""
    if name not in scores and name.endswith("total_return"):  # in earlier releases' summaries
        return np.array([np.sum(np.array(scores[name.replace("total", "mean")], float)), np.nan, np.nan])
    value = scores.get(name)
    ends = scores["intervals"].get(name)
    if index is not None:
        value, ends = (None if part is None else part[index] for part in (value, ends))
    return np.array([value, *(ends or [None, None])], float)


def brief(figures: np.ndarray) -> str:
    """With as many digits as show the interval's width."""
    if np.isnan(figures[0]):
        return CANNOT_TELL
    with np.errstate(divide="ignore", invalid="ignore"):
        digits = np.ceil(np.log10(np.abs(figures[0]) / (figures[2] - figures[1]))) + 2
    return with_interval(figures[0], figures[1], figures[2], int(np.clip(np.nan_to_num(digits), 3, 6)))


def percent(figures: np.ndarray) -> str:
    ends = f" [{100 * figures[1]:.1f}, {100 * figures[2]:.1f}]" if np.isfinite(figures).all() else ""
    return f"{100 * figures[0]:.1f}%{ends}" if np.isfinite(figures[0]) else ""


def _outcome(scores: Stored, entry: Stored, name: str, position: int) -> str:
    """In the log's own units: a harm's sign is flipped back."""
    figures = estimate(entry, name, position)
    return brief(-figures[[0, 2, 1]] if position in scores["minimised"] else figures)


def _objectives(scores: Stored) -> list[tuple[int, str]]:
    names = enumerate(scores["objectives"][:_MOST_COLUMNS])
    return [(position, name + " (a harm)" * (position in scores["minimised"])) for position, name in names]


def _rules(scores: Stored) -> dict[str, Stored]:
    return {name: own for name, own in scores.get("references", {}).items() if name != LOGGED}


def _source(scores: Stored) -> str:
    clusters = f" in {scores['clusters']:,} clusters" if scores.get("clusters") else ""
    folds = f", cross-fitted in {scores['cross_fit']} folds" if scores.get("cross_fit") else ""
    return f"From the log alone: {scores['episodes']:,} episodes{clusters}{folds}, with 95% intervals"


def _count(entry: Stored) -> str:
    return f"{entry['effective_episodes']:,.0f}" if "effective_episodes" in entry else ""


def _without_empty_columns(table: Table) -> Table:
    kept = [column for column in range(len(table.header)) if any(row[column] for row in table.rows)]
    return Table(table.title, [table.header[c] for c in kept], [[row[c] for c in kept] for row in table.rows])


def overview_table(evidence: Mapping[str, Stored]) -> Table:
    """Every policy and reference in one measure. Each gain is paired with the log on that policy's own episodes."""
    first = next(iter(evidence.values()))
    key, title = yardstick(evidence)

    def row(label: str, scores: Stored) -> list[str]:
        gain = brief(estimate(scores, f"{key}_gain")) if f"{key}_gain" in scores else ""
        shares = (percent(estimate(scores, name)) for name in ("cf_metric", "changed", "unsupported_share"))
        return [label, brief(estimate(scores, key)), gain, _count(scores), *shares]

    logged = brief(estimate(first, f"logged_{key}")) if "logged_value_within_log" in first else ""
    rows = [[LOGGED, logged, "", f"{first['episodes']:,}", percent(estimate(first, "logged_cf_metric")), "", ""]]
    rows += [row(label, scores) for label, scores in (*evidence.items(), *_rules(first).items())]
    header = ("", "Value", "Gain over the log", "Effective episodes", "Unfairness (CF)", "Changed", "Unsupported")
    harms = ". A harm counts against it" * bool(first["minimised"])
    return _without_empty_columns(Table(f"{_source(first)}. {title}{harms}", header, rows))


def _odds(figures: np.ndarray) -> str:
    """For the gain itself, and for its interval's nearer end."""
    gain, verdict = ("over 100" if np.isnan(odds) else f"{odds:.2f}" for odds in figures[:2])
    return f"{gain} ({verdict})"


def outcome_table(scores: Stored) -> Table:
    rows = []
    for group in scores.get("groups", [{"name": "Everyone", **scores}]):
        for position, name in _objectives(scores):
            cells = (_outcome(scores, group, key, position) for key in ("logged_mean_return", "mean_return"))
            _, low, high = estimate(group, "gain", position)
            verdict = "better" if low > 0 else "worse" if high < 0 else "unclear" if low <= high else CANNOT_TELL
            gain, verdict = (_outcome(scores, group, "gain", position), verdict) if "gain" in group else ("", "")
            rows.append((*(("", "") if position else (group["name"], _count(group))), name, *cells, gain, verdict))
    more = f" (the first {_MOST_COLUMNS})" if len(scores["objectives"]) > _MOST_COLUMNS else ""
    header = ("Group", "Effective episodes", "Outcome", "Logged", "Policy (estimated)", "Difference", "Verdict")
    return _without_empty_columns(Table(f"Mean outcomes {span(scores)}{more}", header, rows))


def _reference_tables(scores: Stored) -> Iterator[Table]:
    """Each constant rule's outcomes; then the policy against the best of them, group by group."""
    rules = {name: rule for name, rule in _rules(scores).items() if not rule["cannot_tell"]}
    if not rules:
        return
    objectives = _objectives(scores)
    rows = [
        (label, *(_outcome(scores, entry, key, position) for position, _ in objectives))
        for label, entry, key in (
            (LOGGED, scores, "logged_mean_return"),
            ("policy", scores, "mean_return"),
            *((name, rule, "mean_return") for name, rule in rules.items()),
        )
    ]
    if len(objectives) > 1 or scores["longest"] > 1:
        yield Table(f"Beside the constant rules: mean outcomes {span(scores)}", ("", *(n for _, n in objectives)), rows)
    if not scores["cannot_tell"]:
        name, best = next(iter(rules.items()))
        rows = [
            (g["name"], *(_outcome(scores, g, "lead", position) for position, _ in objectives)) for g in best["groups"]
        ]
        yield Table(f"The policy minus the best constant rule, {name}", ("Group", *(n for _, n in objectives)), rows)


def _confounding_table(scores: Stored) -> Iterator[Table]:
    clear = [(p, name) for p, name in _objectives(scores) if scores["verdict"][p] in ("better", "worse")]
    if clear and scores["actions"]:
        title = "To erase a difference, something unrecorded must change the odds of the logged decisions by"
        rows = [(name, _odds(estimate(scores, "confounding", position))) for position, name in clear]
        yield Table(title, ("Outcome", "This factor (to make it unclear)"), rows)


def _decision_table(scores: Stored) -> Table:
    groups = scores["groups"]
    rows = []
    shares = np.array([groups[0][name] for name in ("logged_action_rates", "action_rates")]).max(axis=0)
    actions = np.sort(np.argsort(-shares, kind="stable")[:_MOST_ACTIONS])
    for group in groups:
        changed = percent(estimate(group, "changed"))
        about = (group["name"], f"{group['episodes']:,}", f"{group['decisions']:,}", changed)
        for place, action in enumerate(actions):
            rates = (percent(estimate(group, name, action)) for name in ("logged_action_rates", "action_rates"))
            rows.append((*(("",) * 4 if place else about), str(scores["actions"][action]), *rates))
    more = f" (the {_MOST_ACTIONS} commonest actions)" if len(shares) > _MOST_ACTIONS else ""
    header = ("Group", "Individuals", "Decisions", "Changed", "Action", "Logged rate", "Policy's rate")
    return Table(f"Decisions, at the logged states{more}", header, rows)


def detail_tables(scores: Stored) -> Iterator[Table]:
    yield outcome_table(scores)
    if "references" in scores:
        yield from _reference_tables(scores)
        yield from _confounding_table(scores)
    if scores.get("actions"):
        yield _decision_table(scores)


def closing_lines(scores: Stored) -> Iterator[str]:
    """The remaining figures, each with what it means."""

    def beside_log(title: str, key: str) -> str:
        figures = (brief(estimate(scores, name)) for name in (key, f"logged_{key}", f"{key}_gain"))
        return "{}: {}. The log has {}, so the gain is {}.".format(title, *figures)

    terms = terms_of(scores)._replace(criterion="mean", across_welfare=None)
    if scores.get("cannot_tell"):
        yield f"Cannot tell how good the policy is. {scores['cannot_tell']}"
    elif "welfare" not in scores:
        yield f"{scores['score_name']}: {brief(estimate(scores, 'score'))}."
    elif len(scores["objectives"]) > 1 or terms.fair_across:
        if scores["score_name"].startswith("NSW") and scores["score"] is not None:
            yield beside_log(scores["score_name"], "score")
        if not terms.is_nash and scores["welfare"] is not None:
            yield beside_log(f"The {terms.describe_welfare()}", "welfare")
    if not scores.get("ended") and scores.get("value") is not None:
        first, anywhere = (brief(estimate(scores, name)) for name in ("value", "value_all_states"))
        title = f"Value with no end, discounted by {terms.gamma:g} a step"
        yield f"{title}: {first} from first states, {anywhere} from all."
    if scores.get("rate_gap") is not None:
        gaps = (percent(estimate(scores, name)) for name in ("rate_gap", "logged_rate_gap"))
        yield "With no model: two groups' rates of one action differ by up to {}, and in the log by {}.".format(*gaps)
    if scores.get("cf_noise"):
        kinds = (f"{name}: {kind}" for name, kind in (scores.get("cf_columns") or {}).items())
        columns = f" ({listing(kinds, 30)})" if scores["cf_noise"] == "per-column" else ""
        yield f"The CF metric assumes {scores['cf_noise']} noise{columns}."


def describe_limit(limit: Stored) -> str:
    found = "" if limit["estimate"] is None else f", where its training data puts it at {limit['estimate']:.1%}"
    return (
        f"For an unfairness of at most {100 * limit['limit']:g}%, it has a leeway of {limit['leeway']:.2f} in 3{found}."
    )


def describe_preprocessing(about: Stored) -> str:
    return (
        f"Counterfactuals over {len(about['levels'])} levels use {about['noise']} noise, because {about['reason']}. "
        f"The model of next states is {about['state_model']}, and that of rewards {about['reward_model']}."
    )
