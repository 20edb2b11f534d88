"""From a table's ordered rows to a `Dataset`, in either layout."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from fairdice.base.errors import InputError, listing
from fairdice.config.data import ReadSettings
from fairdice.data.checks import REMEDIES, check_values, per_episode, zeroed_rewards
from fairdice.data.dataset import Dataset, TableRows, starts_of
from fairdice.data.labels import MISSING, MISSING_WORDS, find_labels, label_array
from fairdice.data.task import Columns, Levels, Notation, Task, matching
from fairdice.diagnostics.calendar import with_calendar
from fairdice.diagnostics.order import order_warnings
from fairdice.readers.assembly import assemble, separate_extras
from fairdice.readers.tables.allowed import add_allowed
from fairdice.readers.tables.cells import Cells
from fairdice.readers.tables.closing import open_at_the_end
from fairdice.readers.tables.columns import choose_columns, describe_columns, find_column, following_columns
from fairdice.readers.tables.layout import blank_rows, find_layout
from fairdice.readers.tables.ordering import LONGEST_ID, Order, check_episode_column, order_rows
from fairdice.readers.tables.states import encode_states, find_categories
from fairdice.readers.tables.values import Values

_NO_ACTION = "Only an episode's final row may lack an action: fill it in, or remove the episode"
_OUTLIVED = (
    "{:,} episodes are marked as ended at the table's last {!r}, far more than just before. They are taken to be cut "
    "off by the extract. If they really ended, pass --detect_extraction False."
)
_NO_CHOICE = "The rule must choose at every logged decision"


def table_values(cells: Cells, columns: Columns, settings: ReadSettings, task: Task | None = None) -> Values:
    """Given a policy's `task`, labels are read as that one's, whatever else the table shows."""
    following = following_columns(cells, columns)
    names = (*columns.states, *following, *columns.actions, *columns.rewards, *filter(None, [columns.time]))
    if not (task and task.columns):
        return Values(cells, names, settings.decimal)
    categories = {levels.name: levels.values for levels in task.columns.categories}
    known = {
        name: categories[state]
        for own in (columns.states, following)
        for name, state in zip(own, matching(task.columns.states, columns.states), strict=False)
        if state in categories
    }
    if task.actions.discrete and len(columns.actions) == 1:
        known[columns.actions[0]] = task.actions.labels
    if len(columns.sensitive) == len(task.sensitive):
        values = {levels.name: levels.values for levels in task.sensitive}
        known |= zip(columns.sensitive, map(values.__getitem__, matching([*values], columns.sensitive)), strict=True)
    return Values(cells, names, settings.decimal, known, task.columns.notation)


def read_table(cells: Cells, settings: ReadSettings, task: Task | None = None) -> Dataset:
    columns = choose_columns(cells, settings)
    values = table_values(cells, columns, settings, task)
    following = following_columns(cells, columns)
    forced = [find_column(cells, name, "--category_columns") for name in settings.category_columns or ()]
    if stray := sorted({*forced} - {*columns.states}):
        raise InputError(
            f"--category_columns names {listing(stray)}, but the state columns are {listing(columns.states)}."
        )
    order = order_rows(values, columns, settings)
    check_episode_column(values, columns, order, settings)
    if not columns.marks_episodes:
        columns = dataclasses.replace(columns, time=None)  # single steps have no order
    columns = dataclasses.replace(columns, categories=find_categories(values, columns.states, following, forced))
    states = encode_states(values, columns, columns.states, settings.missing == "carry")
    blank = blank_rows(values, columns)
    layout = settings.layout or find_layout(blank[order.rows], order.starts, values.earlier.layout)
    firsts = order.starts[:-1]
    lasts = order.starts[1:] - 1
    if layout == "pycfrl" and not blank[order.rows[firsts]].all():
        row = order.rows[firsts[~blank[order.rows[firsts]]][0]]
        raise values.refuse(
            columns.actions[0],
            row,
            "In PyCFRL's layout an episode's first row has no action or reward. Fix it, or pass --layout row.",
        )

    # A final row holds only the state in which its episode ended. Every other row starts a step.
    has_final = np.ones(len(lasts), bool) if layout == "pycfrl" else blank[order.rows[lasts]]
    lengths = np.diff(order.starts) - has_final
    kept = lengths > 0
    if not kept.any():
        raise InputError(f"{cells.source} has no row with an action in {listing(columns.actions)}.")
    if not kept.all():
        values.warnings.append(
            f"{(~kept).sum():,} episode(s) have a state but no action, and were left out: {listing(order.ids[~kept])}."
        )
    steps = np.setdiff1d(np.arange(len(cells)), lasts[has_final], assume_unique=True)
    state_rows = order.rows[steps]
    outcome_rows = order.rows[steps + (layout == "pycfrl")]
    starts = starts_of(lengths[kept])
    extras = (starts[1:][has_final[kept]] - 1, states[order.rows[lasts[has_final & kept]]])
    final_rows = order.rows[lasts[has_final & kept]] if has_final.any() else None
    if following and layout == "row" and final_rows is None:
        extras = separate_extras(
            states[state_rows],
            encode_states(values, columns, following, settings.missing == "carry")[state_rows],
            starts,
        )

    sensitive, groups = read_groups(values, columns.sensitive, order)
    terminated = _terminated(values, columns, order, has_final & (layout == "row"))[kept]
    if lengths.max() == 1 and not (len(extras[0]) or columns.terminal or columns.timeout):
        terminated[:] = True  # one decision each, and nothing is said to follow
    outlived = open_at_the_end(order)[kept] & settings.detect_extraction
    if outlived.any() and terminated[outlived].all():
        terminated &= ~outlived
        values.warnings.append(_OUTLIVED.format(outlived.sum(), columns.time))
    if settings.missing_reward == "censored" and layout == "row":  # a last row with no outcome says that they were lost
        outlived |= has_final[kept] & (lengths[kept] < lengths.max())
    outlived &= ~terminated
    dataset = assemble(
        cells.source,
        settings,
        lambda step: cells.where(state_rows[step]),
        observations=states[state_rows],
        actions=read_action_cells(values, columns.actions, outcome_rows, settings.action_type),
        rewards=read_reward_cells(values, columns.rewards, outcome_rows, settings),
        starts=starts,
        extras=extras,
        objectives=columns.rewards,
        action_names=columns.actions,
        terminated=terminated,
        outlived=outlived if outlived.any() else None,
        clusters=_read_clusters(values, columns.cluster, order)[kept] if columns.cluster else None,
        table=TableRows(values, np.stack([state_rows, outcome_rows], axis=1)),
        episode_ids=order.ids[kept],
        groups=None if groups is None else groups[kept],
        reading={**cells.reading, "layout": layout, "decimal mark": values.decimal, **describe_columns(cells, columns)},
    )
    date_format = settings.date_format or values.date_format
    first_step = order.first_step if lengths.max() > 1 else None
    notation = Notation(cells.reading.get("delimiter"), values.shown_decimal, date_format, layout, first_step)
    columns = dataclasses.replace(columns, notation=notation)
    dataset = dataset.replace(task=dataset.task.replace(sensitive=sensitive, columns=columns))
    if columns.propensity:
        dataset = dataset.replace(propensities=_read_propensities(values, columns.propensity, outcome_rows, dataset))
    if columns.allowed:
        dataset = add_allowed(dataset, values, columns.allowed, state_rows, final_rows)
    # Beside single decisions, a number that is called time may be an outcome.
    if order.time is not None and (order.dated or (lengths.max() > 1 and order.first_step is None)):
        dataset = with_calendar(dataset, order.time[state_rows], order.dated)
    if (np.diff(state_rows) < 0).any():  # the check-up sees only the order of the ids
        values.warnings += order_warnings(dataset, np.argsort(state_rows))
    return dataset.warn(*values.warnings)


def read_action_cells(
    values: Values, names: Sequence[str], rows: np.ndarray, kind: str | None, remedy: str = _NO_ACTION
) -> np.ndarray:
    """The actions of `rows` as the table spells them."""
    first = names[0]
    labelled = first in values.known or not values.is_numeric(first) or values.respelled(first, kind == "discrete")
    if len(names) == 1 and kind != "continuous" and labelled:
        if kind is None and first not in values.known:
            values.holds_text(names[0], "pass --action_type discrete")
        levels, codes = values.levels(names[0], rows)
        _check_cells(values, names[0], np.where(codes < 0, np.nan, 0), rows, remedy)
        return label_array(levels.values)[codes]
    return np.stack([_check_cells(values, name, values.numbers(name)[rows], rows, remedy) for name in names], axis=1)


def read_reward_cells(values: Values, names: Sequence[str], rows: np.ndarray, settings: ReadSettings) -> np.ndarray:
    remedy = REMEDIES["rewards"] if settings.missing_reward == "error" else None
    rewards = np.stack([_check_cells(values, name, values.numbers(name)[rows], rows, remedy) for name in names], axis=1)
    if settings.missing_reward == "censored":
        return rewards
    if count := int(np.isnan(rewards).sum()):
        values.warnings.append(zeroed_rewards(count))
    return np.nan_to_num(rewards)


def _read_propensities(values: Values, name: str, rows: np.ndarray, dataset: Dataset) -> np.ndarray:
    if not dataset.task.actions.discrete:
        raise InputError(f"--propensity_column is for discrete actions, and these are {dataset.task.actions}.")
    chances = values.numbers(name)[rows]
    if (wrong := ~((chances > 0) & (chances <= 1))).any():
        raise values.refuse(name, rows[wrong.argmax()], "The logged action's chance must be above 0, and at most 1.")
    return chances


def _read_clusters(values: Values, name: str, order: Order) -> np.ndarray:
    """(E,) numbered in the order of their names, which are compared as text: 07 is not 7."""
    texts, codes = values.texts(name, LONGEST_ID)
    places = [-1 if text.lower() in MISSING_WORDS[:-1] else place for place, text in enumerate(texts)]
    ranks = np.append(np.argsort(np.argsort(texts)), -1)
    return _one_per_episode(values, name, ranks[np.array([*places, -1])[codes[order.rows]]], order)


def read_choices(dataset: Dataset, name: str) -> np.ndarray:
    """A further column of the dataset's table, as the action that it names at each step."""
    if dataset.table is None:
        raise InputError("--policy_column needs a table: a CSV or Parquet file, a DataFrame, or a log read from one.")
    values = dataset.table.values
    state_rows, action_rows = dataset.table.rows.T
    name = find_column(values.cells, name, "--policy_column")

    def chosen_rows(empty: np.ndarray) -> np.ndarray:
        """In PyCFRL's layout a choice may stand beside its state, as `act` writes it, or beside the logged action."""
        return action_rows if empty[state_rows[dataset.episode_starts[:-1]]].all() else state_rows

    labels = dataset.task.actions.labels
    if not any(isinstance(label, str) for label in labels):  # a rule's few values must not decide if 07 is a number
        kind = "discrete" if dataset.task.actions.discrete else "continuous"
        return read_action_cells(values, [name], chosen_rows(values.absent(name)), kind, _NO_CHOICE)
    texts, codes = values.texts(name)
    found = find_labels(texts, labels)
    empty = np.append(found, MISSING)[codes] == MISSING  # "none" may be an action
    rows = chosen_rows(empty)
    _check_cells(values, name, np.where(empty[rows], np.nan, 0), rows, _NO_CHOICE)
    chosen = [labels[code] if code >= 0 else text for text, code in zip(texts, found, strict=True)]
    return label_array(chosen)[codes[rows]]


def _check_cells(values: Values, name: str, numbers: np.ndarray, rows: np.ndarray, remedy: str | None) -> np.ndarray:
    check_values(
        numbers, f"{values.cells.source}: column {name!r}", lambda step: values.cells.where(rows[step]), remedy
    )
    return numbers


def read_groups(values: Values, names: Sequence[str], order: Order) -> tuple[tuple[Levels, ...], np.ndarray | None]:
    """Each episode's value in the sensitive columns. It may be written on some of its rows only."""
    found = []
    groups = []
    for name in names:
        levels, codes = values.levels(name, order.rows)
        groups.append(_one_per_episode(values, name, codes, order))
        found.append(levels)
    return tuple(found), np.stack(groups, axis=1) if groups else None


def _one_per_episode(values: Values, name: str, codes: np.ndarray, order: Order) -> np.ndarray:
    """(E,) from a code for each ordered row, which is -1 where the cell is empty."""
    stated = np.maximum.reduceat(codes, order.starts[:-1])
    if (stated < 0).any():
        raise values.refuse(name, order.rows[order.starts[(stated < 0).argmax()]], "Every episode needs a value there.")
    codes = np.where(codes < 0, np.repeat(stated, np.diff(order.starts)), codes)
    what = f"{values.cells.source}: column {name!r}"
    return per_episode(codes, order.starts, what, lambda position: values.cells.where(order.rows[position]))


def _terminated(values: Values, columns: Columns, order: Order, either_row: np.ndarray) -> np.ndarray:
    """Whether each episode really ended. Where `either_row`, the row before the final one may say so too."""
    lasts = order.starts[1:] - 1
    allowed = np.concatenate([lasts, (lasts - 1)[either_row & (np.diff(order.starts) > 1)]])
    ended = {}
    for name in (columns.terminal, columns.timeout):
        flags = values.flags(name)[order.rows]
        if len(early := np.setdiff1d(np.flatnonzero(flags), allowed)):
            raise values.refuse(str(name), order.rows[early[0]], "That ends the episode, but later rows belong to it.")
        ended[name] = np.logical_or.reduceat(flags, order.starts[:-1])
    if columns.terminal and columns.terminal.lower() == "done":  # by custom, `done` is also set at a time-out
        return ended[columns.terminal] & ~ended[columns.timeout]
    return ended[columns.terminal]
