"""Tables for the terminal. Users' text is never read as markup."""

from collections.abc import Mapping, Sequence

import numpy as np
import rich.box
import rich.table
from rich.console import Console

from fairdice.base.errors import listing
from fairdice.base.files import Stored
from fairdice.config.evidence import Terms
from fairdice.config.run import Config
from fairdice.reports.conclusion import conclude
from fairdice.reports.evidence import (
    brief,
    closing_lines,
    describe_limit,
    describe_preprocessing,
    detail_tables,
    estimate,
    offline_scores,
    overview_table,
)
from fairdice.reports.formatting import Table, front_tables, number, ranking_tables, with_interval
from fairdice.reports.goals import constraint_tables, tradeoff_lines
from fairdice.reports.rules import rules_table
from fairdice.sweeps.grid import varied
from fairdice.sweeps.ranking import Setting
from fairdice.training.folder import Run

_MOST_OBJECTIVES = 8
_MOST_RANKED = 15


def print_table(table: Table) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = console.width if console.is_terminal else 200
    shown = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_header=any(table.header), pad_edge=False, show_edge=False)
    for name in table.header:
        shown.add_column(name, overflow="fold")
    for row in table.rows:
        shown.add_row(*row)
    print(f"\n{table.title}")
    console.print(shown)


def print_scores(policy: Stored | None, data: Stored | None, objectives: Sequence[str]) -> None:
    """The policy's scores beside the log's own."""
    columns = {name: scores for name, scores in (("Policy", policy), ("Data's behaviour", data)) if scores}

    def row(title: str, name: str) -> list[str]:
        return [title, *(with_interval(scores[name], *scores["intervals"][name]) for scores in columns.values())]

    def return_row(position: int) -> list[str]:
        cells = (
            with_interval(s["mean_return"][position], *s["intervals"]["mean_return"][position])
            for s in columns.values()
        )
        return [f"Return: {objectives[position]}", *cells]

    scaled = " (declared scale)" if next(iter(columns.values()))["declared_scale"] else ""
    rows = [["Episodes", *(f"{scores['episodes']:,}" for scores in columns.values())]]
    if len(objectives) <= _MOST_OBJECTIVES:
        rows += map(return_row, range(len(objectives)))
    else:
        rows.append(
            [
                f"Returns of {len(objectives)} objectives",
                *(f"{number(min(s['mean_return']))} to {number(max(s['mean_return']))}" for s in columns.values()),
            ]
        )
    if policy and "value" in policy:
        discount = f"discounted by {policy['terms']['gamma']:g} a step" if "terms" in policy else "discounted"
        titles = {"value": f"Value, {discount}", "cf_metric": "Unfairness (CF)"}
        rows += [[title, with_interval(policy[name], *policy["intervals"][name])] for name, title in titles.items()]
    welfare = [
        row(f"NSW per episode{scaled}", "nsw"),
        row("NSW of mean returns", "nsw_of_mean"),
        row("Jain's index", "jain"),
        ["Worst-off objective", *(scores["worst_objective"] for scores in columns.values())],
        row(f"Its return{scaled}", "worst_return"),
        ["Episodes with a return <= 0", *(str(scores["non_positive_episodes"] or 0) for scores in columns.values())],
    ]
    if policy and "terms" in policy and not (terms := Terms.stored(policy["terms"])).is_nash:
        cells = [brief(estimate(s, "welfare")) if s.get("welfare") is not None else "" for s in columns.values()]
        welfare.insert(0, [terms.describe_welfare().capitalize(), *cells])
    across = bool(policy and policy.get("terms", {}).get("fair_across"))
    rows += welfare if len(objectives) > 1 else welfare[:across]
    print_table(Table("Means of undiscounted sums over an episode, with 95% intervals", ["", *columns], rows))
    if front := (policy or {}).get("front"):
        print(
            f"\nOver {len(front['preferences'])} preferences: hypervolume {number(front['hypervolume'])}, sparsity "
            f"{number(front['sparsity'])}, rank correlation {listing(number(c, 3) for c in front['rank_correlation'])}."
        )
    if exact := (policy or {}).get("exact"):
        goals = listing(f"{chance:.1%}" for chance in exact["mean_return"])
        print(f"\nExactly: {exact['success']:.1%} of episodes reach a goal ({goals}).")


def print_evidence(scores: Stored) -> None:
    for table in (overview_table({"policy": scores}), *detail_tables(scores)):
        print_table(table)
    print("", *closing_lines(scores), sep="\n")


def print_comparison(settings: Sequence[Setting]) -> None:
    from fairdice.reports.unfairness_curve import curve_table, with_curves

    if evidence := offline_scores(settings):
        print_table(overview_table(evidence))
    for label, summary in with_curves(settings).items():
        print_table(curve_table(label, summary))


def print_preprocessing(about: Stored) -> None:
    print(describe_preprocessing(about))


_GAIN_SOURCES = {
    "candidates": "on folds that had no say in that choice",
    "rollouts": "in models learned from the log",
    "moves": "in a world without chance",
}


def _print_choice(auto: Stored) -> None:
    """What the default learner chose."""
    if modes := auto.get("styles"):
        print(f"It copies the behaviour of {listing(modes)}.")
    if winner := auto.get("winner"):
        others = listing((own["name"] for own in auto["candidates"] if own["name"] != winner), 3)
        gain = brief(np.array([auto["gain"], *auto["interval"]], float))
        print(f"It chose: {winner}. Runners-up: {others}.")
        print(f"Its gain in welfare, {_GAIN_SOURCES[auto['route']]}: {gain}.")


def print_summary(run: Run) -> None:
    summary = run.summary
    if summary["evaluation"] or not summary["offline"]:
        print_scores(summary["evaluation"], summary["data"], summary["objectives"])
    if summary["offline"]:
        print_evidence({"terms": Terms.of(run.config)._asdict(), **summary["offline"]})
    for table in constraint_tables(summary):
        print_table(table)
    work = f"{summary['steps']:,} updates" if summary["steps"] else "fitted"
    work += f" at beta {summary['beta']:g}" if summary["beta"] else ""
    print(f"\n{summary['learner']}: {work} in {summary['seconds']:.0f} s on {summary['device']}. Saved in {run.path}")
    _print_choice(summary.get("auto", {}))
    for line in tradeoff_lines(summary):
        print(line)
    if summary["counterfactual"]:
        print_preprocessing(summary["counterfactual"])
    if limit := summary.get("unfairness_limit"):
        print(describe_limit(limit))
    if summary["provenance"]:
        print(f"Data: {summary['provenance']}.")
    if rules := summary.get("rules"):
        print_table(rules_table(rules))
    found = conclude(summary)
    print(f"\n{found.verdict}. {found.reason}", *found.effects, *found.grounds, sep="\n")


def print_inspection(found: Stored) -> None:
    actions = found["actions"]
    lengths = found["episode_length"]
    facts = {
        **found["reading"],
        "environment": found["env_name"],
        "made by": found["provenance"],
        "episodes": f"{found['episodes']:,} of {lengths['min']} to {lengths['max']} steps",
        "ends": f"{found['terminals']:,} terminals, {found['timeouts']:,} time-outs",
        "transitions": f"{found['transitions']:,} ({found['without_successor']:,} with no known successor)",
        "observation shape": str(tuple(found["observation_shape"])),
        "clusters": found["clusters"] and f"{found['clusters']:,}",
        "preferences": "one for each episode" if found["preferences"] else None,
        "minimised (sign flipped)": listing(found["minimised"]),
        **{
            f"episodes by {name}": listing((f"{level}: {n}" for level, n in counts.items()), 20)
            for name, counts in found["groups"].items()
        },
    }
    print_table(Table("What was read", ("", ""), [(name, text) for name, text in facts.items() if text]))
    returns = list(
        zip(
            found["objective_names"],
            *(map(number, found[f"{part}_return"]) for part in ("mean", "min", "max")),
            strict=True,
        )
    )
    more = f" (the first 20 of {len(returns)}; --json has all)" if len(returns) > 20 else ""
    more += ", where nothing is censored" * any(found["censored"])
    print_table(Table(f"Returns per episode{more}", ("Objective", "Mean", "Least", "Most"), returns[:20]))
    if actions["type"] == "discrete":
        rows = [
            (str(label), f"{count:,}", f"{count / found['transitions']:.1%}")
            for label, count in zip(actions["labels"], actions["counts"], strict=True)
        ]
        print_table(Table("Action coverage (discrete)", ("Action", "Count", "Share"), rows[:64]))
    else:
        bounds = zip(actions["low"], actions["high"], actions["share_on_bound"], strict=True)
        rows = [(str(entry), f"{low:g} to {high:g}", f"{share:.1%}") for entry, (low, high, share) in enumerate(bounds)]
        print_table(Table("Action coverage (continuous)", ("Entry", "Bounds", "On a bound"), rows))
    print("", *(f"Warning: {warning}" for warning in found["warnings"]), sep="\n")


def print_plan(configs: Sequence[Config]) -> None:
    points = [config.flat() for config in configs]
    names = dict.fromkeys(["learner", *varied(points)])
    for point in points:
        print(" ".join(f"{name}={point[name]}" for name in names if name in point))
    print(f"{len(points)} points")


def print_rankings(problems: Mapping[str, Sequence[Setting]]) -> None:
    for title, settings in problems.items():
        tables = [*ranking_tables(title, settings), *front_tables(settings)]
        for table in tables:
            print_table(table._replace(rows=table.rows[:_MOST_RANKED]))
        if not tables:
            print(f"\n{title}: no run has a welfare score, so the settings are not ranked.")
    print()
