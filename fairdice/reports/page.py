"""`report.html`: one page with its figures inside it, and those figures again as files for papers."""

import collections
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from pathlib import Path

import matplotlib

from fairdice.base.errors import InputError
from fairdice.base.files import Stored, check_writable, write_text
from fairdice.reports import figures
from fairdice.reports.canvas import MOST_LINES, STYLE
from fairdice.reports.comparison import Cell, choose, comparison_table, write_tables
from fairdice.reports.evidence import (
    closing_lines,
    describe_preprocessing,
    detail_tables,
    offline_scores,
)
from fairdice.reports.fairness_figures import metrics_over_time, value_against_unfairness
from fairdice.reports.formatting import front_tables, ranking_tables
from fairdice.reports.markup import html_figure, html_table
from fairdice.reports.opening import leading, opening
from fairdice.reports.unfairness_curve import curve_sections
from fairdice.reports.worlds import world_tables
from fairdice.sweeps.baselines import read_baselines
from fairdice.sweeps.folder import Sweep, result_row
from fairdice.sweeps.ranking import Entry, Setting, main_score, problems, rank, sweep_entries
from fairdice.training.folder import RECORD, SWEEP, Run

_CSS = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff }
body { max-width: 1080px; margin: 2rem auto; padding: 0 1rem }
h2 { border-top: 1px solid #d5dae1; margin-top: 2.5rem; padding-top: 1.2rem; overflow-wrap: anywhere }
h3 { margin: 1.6rem 0 0.3rem; overflow-wrap: anywhere } p { margin: 0.2rem 0 0.6rem; color: #4a5563 }
.scroll { overflow: auto; max-height: 32rem } img { max-width: 100% }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: 0.25rem 1.2rem 0.25rem 0; border-bottom: 1px solid #e6e9ed }
.warnings { background: #fff6e0; border-left: 4px solid #d98e04; padding: 0.5rem 1rem 0.5rem 2rem }
li { overflow-wrap: anywhere } summary { font-size: 1.17em; font-weight: 600; margin-top: 1.4rem; cursor: pointer }
details .scroll { max-height: none } details h3 { font-size: 1em; margin-top: 1rem }
td { white-space: nowrap } figure { margin: 0; break-inside: avoid } h2, h3, summary { break-after: avoid }
ul { margin: 0.2rem 0 } h1.details { margin-top: 4rem; break-before: page } tr { break-inside: avoid }
.verdict { font-size: 1.2em; color: inherit; padding: 0.7rem 1rem; border-left: 6px solid; overflow-wrap: anywhere }
.adopt { border-color: #1a7f4b; background: #eaf6ef } .reject { border-color: #b3362b; background: #fbecea }
.unknown { border-color: #6b7480; background: #f1f3f5 }
@media print {
  body { font-size: 10pt; margin: 0; max-width: none } .scroll { max-height: none; overflow: visible }
  table { font-size: 8pt } td { white-space: normal } th, td { padding-right: 0.6rem }
  details::details-content { content-visibility: visible }
}
"""
_HOW_TO_READ = """<h3>How to read this</h3><ul>
<li>The figures are for individuals whom the policies were not trained on. Logged outcomes are observed. A policy's are
estimated, and "cannot tell" stands where the log shows too little of what it does.</li>
<li><b>Effective episodes</b> is how many episodes of the policy itself would say as much as this log does.</li>
<li>All of this assumes that the log records everything that drove both the decisions and the outcomes.
<b>No data can prove that.</b></li>{}</ul>"""
_UNFAIRNESS = """
<li><b>Unfairness</b> is the share of decisions that would change if only the person's sensitive attribute had been
different from the start, for the two levels that differ most. It uses a model with {} noise, and assumes that luck is
unrelated to the attribute. Error in that model makes even a fair policy show a few percent.</li>
<li>A policy that treats everyone alike is perfectly fair, so read unfairness beside value.</li>"""


def gather(folder: Path) -> list[Entry]:
    """The finished and failed runs of a run's folder, a sweep's, or a folder of those."""
    if (folder / SWEEP).is_file():
        return sweep_entries(Sweep(folder))
    if (run := Run(folder)).started:
        return [Entry(run, dict(run.config), result_row(run))] if run.finished or run.failure else []
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}.")
    inside = [child for child in sorted(folder.iterdir()) if (child / RECORD).is_file() or (child / SWEEP).is_file()]
    return [entry for child in inside for entry in gather(child)]


def write_report(folders: Sequence[Path], select: str = "simulator") -> Path:
    entries: dict[Path, Entry] = {}
    baselines = {folder: stored for folder in folders if (stored := read_baselines(folder))}
    for folder in folders:
        if not ((found := gather(folder)) or folder in baselines):
            raise InputError(f"{folder} holds no finished run. Give the folder of a run or a sweep.")
        entries |= {entry.run.path.resolve(): entry for entry in found}
    page = folders[0] / "report.html"
    by_dataset = problems(list(entries.values()))
    check_writable(page)
    cells = choose(by_dataset, select)
    body = ["<h1>fairdice report</h1>"]
    numbers = itertools.count(1)

    def stem(title: str) -> Path:
        return folders[0] / "figures" / f"{next(numbers)}-{re.sub(r'[^A-Za-z0-9]+', '-', title).strip('-')[:60]}"

    with matplotlib.rc_context(STYLE):
        stems = {dataset: stem(dataset) for dataset in by_dataset}
        chosen = {dataset: _chosen(settings, cells) for dataset, settings in by_dataset.items()}
        for dataset, settings in by_dataset.items():
            rivals = sum(
                own.values["learner"] == leading(chosen[dataset]).values["learner"]
                for own in settings
                if chosen[dataset]
            )
            body += opening(dataset, chosen[dataset], rivals, stems[dataset])
        if entries:
            body += [
                '<h1 class="details">Details</h1>',
                f"<p>{len(entries)} run(s) on {len(by_dataset)} dataset(s).</p>",
            ]
            body += [html_table(comparison_table(cells))]
        for dataset, settings in by_dataset.items():
            body += _section(dataset, settings, chosen[dataset], stems[dataset])
        for world, contenders in _by_world(cells, baselines.values()).items():
            body += [f"<h2>In {escape(world)}</h2>", *map(html_table, world_tables(contenders))]
            caption = "Means over episodes. Counts, rates and averages cover all the steps so far."
            body += html_figure(metrics_over_time(contenders), stem(world), "course", "Over time", caption)
    if cells:
        write_tables(cells, folders[0])
    head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    head += f"<title>fairdice report</title><style>{_CSS}</style>"
    write_text(
        page, f'<!doctype html>\n<html lang="en"><head>{head}</head><body>\n' + "\n".join(body) + "\n</body></html>\n"
    )
    return page


def _by_world(cells: Sequence[Cell], baselines: Iterable[Stored]) -> dict[str, dict[str, list[Stored]]]:
    """Agents and chosen settings, for each world that has agents here or metrics of its own."""
    worlds: dict[str, dict[str, list[Stored]]] = collections.defaultdict(dict)

    def title(scores: Stored) -> str:
        keywords = (f"{name}={value}" for name, value in scores["env_kwargs"].items())
        return " ".join([scores["env_name"].removeprefix("fairdice/"), *keywords])

    for stored in baselines:
        worlds[title(stored)] |= {f"agent: {name}": [scores] for name, scores in stored["agents"].items()}
    for cell in cells:
        seeds = [scores for entry in cell.setting.finished if (scores := entry.run.summary["evaluation"])]
        if seeds and ("metrics" in seeds[0] or title(seeds[0]) in worlds):
            own = worlds[title(seeds[0])]
            own[f"{cell.setting.label} on {cell.dataset}" if cell.setting.label in own else cell.setting.label] = seeds
    return worlds


def _chosen(settings: Sequence[Setting], cells: Sequence[Cell]) -> list[Setting]:
    """Each learner's, the best first."""
    ranked = rank(settings, main_score(settings))
    return [setting for setting in ranked if setting.finished and any(cell.setting is setting for cell in cells)]


def _section(dataset: str, settings: Sequence[Setting], chosen: Sequence[Setting], stem: Path) -> Iterator[str]:
    score = main_score(settings)
    ranked = [setting for setting in rank(settings, score) if setting.finished]
    yield f"<h2>{escape(dataset)}</h2>"
    if ranked and (provenance := ranked[0].finished[0].run.summary["provenance"]):
        yield f"<p>Data: {escape(provenance)}.</p>"
    yield from _warnings([entry for setting in settings for entry in setting.entries])
    yield from html_figure(
        value_against_unfairness(ranked[:MOST_LINES]),
        stem,
        "fairness",
        "Value against unfairness",
        "Up and to the left is better. Bars are 95% intervals over individuals, for each setting's first seed.",
    )
    yield from curve_sections(chosen, stem)
    yield from _evidence(chosen)
    tables = list(ranking_tables("Settings", settings))
    yield from (
        map(html_table, tables) if tables else ["<p>No run has a welfare score, so the settings are not ranked.</p>"]
    )
    yield from map(html_table, front_tables(ranked))
    source = "From the log" if score.startswith("offline_") else "In the simulator"
    for name, title, caption, figure in (
        (
            "beta",
            "Welfare against beta",
            f"{source}. Means over seeds, with 95% intervals.",
            figures.welfare_against_beta(ranked, score),
        ),
        (
            "front",
            "The return front",
            "Raw returns in the simulator, as means over seeds. A line follows a policy through its preferences.",
            figures.return_front(ranked),
        ),
        (
            "preferences",
            "Welfare at each preference",
            "Means over seeds. A dashed line is a policy that needs no preference.",
            figures.welfare_by_preference(chosen, score),
        ),
        (
            "visits",
            "Where each policy goes",
            "Exact expected visits, as means over seeds. S is the start; each goal shows how often it is reached.",
            figures.visit_maps(chosen),
        ),
        (
            "gains",
            "Who gains and who loses",
            "Each learner's chosen setting against the data's behaviour. Above zero is a gain.",
            figures.gains_and_losses(chosen),
        ),
        (
            "curves",
            "Learning curves",
            f"Means over seeds, for the first {MOST_LINES} settings at most.",
            figures.learning_curves(ranked),
        ),
        (
            "mu",
            "Objective weights (mu) over time",
            "Means over seeds, with a line for each objective.",
            figures.objective_weights(ranked),
        ),
    ):
        yield from html_figure(figure, stem, name, title, caption)


def _evidence(settings: Sequence[Setting]) -> Iterator[str]:
    """How to read the offline scores, and each group's figures."""
    if not (evidence := offline_scores(settings)):
        return
    first = next(iter(evidence.values()))
    yield _HOW_TO_READ.format(_UNFAIRNESS.format(first["cf_noise"]) if first.get("cf_noise") else "")
    for setting in (setting for setting in settings if setting.label in evidence):
        about = setting.finished[0].run.summary["counterfactual"]
        scores = evidence[setting.label]
        opened = " open" if about or len(evidence) == 1 else ""
        yield f"<details{opened}><summary>{escape(setting.label)}, group by group</summary>"
        if about:
            yield f"<p>{escape(describe_preprocessing(about))}</p>"
        yield from map(html_table, detail_tables(scores))
        yield from (f"<p>{escape(line)}</p>" for line in closing_lines(scores))
        yield "</details>"


def _warnings(entries: Sequence[Entry]) -> Iterator[str]:
    runs = collections.defaultdict(list)
    for entry in entries:
        for text in entry.run.summary["warnings"] if entry.run.finished else [f"Failed: {entry.row['error']}"]:
            runs[text].append(entry.run.path.name)
        if entry.row.get("changed"):
            runs[f"The {entry.row['changed']} changed after training."].append(entry.run.path.name)
    items = [
        f"<li>{escape(text)} <small>({escape(names[0]) if len(names) == 1 else f'{len(names)} runs'})</small></li>"
        for text, names in runs.items()
    ]
    if items:
        yield f'<ul class="warnings scroll">{"".join(items)}</ul>'
