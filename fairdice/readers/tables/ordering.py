"""Putting a table's rows in order: by episode, then by time."""

import contextlib
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from fairdice.base.errors import InputError, listing
from fairdice.config.data import ReadSettings
from fairdice.data.dataset import starts_of
from fairdice.data.labels import MISSING_WORDS
from fairdice.data.task import Columns
from fairdice.readers.tables.cells import Cells, is_blank
from fairdice.readers.tables.layout import blank_rows
from fairdice.readers.tables.values import Values

_DAYS = {
    "day first": ("%d/%m/%Y", "%d/%m/%y", "%d.%m.%Y", "%d.%m.%y", "%d-%m-%Y", "%d-%m-%y"),
    "month first": ("%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y", "%m-%d-%y"),
    "named": ("%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%d%b%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", ""),
    "year first": ("%y-%m-%d", "%y/%m/%d"),
}
_IN_UTC = ("%Y-%m-%d %H:%M:%S UTC", "%Y-%m-%d %H:%M:%S.%f UTC")
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_ID = re.compile(r"[ _.](id|ID|Id)$|[a-z](Id|ID)$")
LONGEST_ID = 256
_SECONDS_A_DAY = 86_400
_UNEVEN = 1.15  # months differ by less than this
_COUNTER_SHARE = 0.8


@dataclass
class Order:
    rows: np.ndarray
    """The table's rows, sorted."""
    starts: np.ndarray
    """Where each episode begins among `rows`, then their count."""
    ids: np.ndarray
    first_step: float | None = None
    """The time with which every episode begins, if that is one number."""
    time: np.ndarray | None = None
    """Of each of the table's rows."""
    dated: bool = False
    """Whether that is a date, in days."""


def order_rows(values: Values, columns: Columns, settings: ReadSettings) -> Order:
    if not columns.marks_episodes:
        return _single_steps(values, columns.time, settings)
    ids, episode = _episodes(values, columns)
    starts = starts_of(np.bincount(episode))
    if columns.time is None:
        if len(ids) < len(episode) and not _one_decision_each(values, columns, episode):
            values.warnings.append(
                "The table has no time column, so each episode's rows are taken in the file's order."
            )
        return Order(np.argsort(episode, kind="stable"), starts, ids)
    time, dated = _times(values, columns.time, episode, settings.date_format)
    rows = np.lexsort((time, episode))
    firsts = time[rows[starts[:-1]]]
    order = Order(rows, starts, ids, None if dated or np.ptp(firsts) else float(firsts[0]), time, dated)
    _check_gaps(values, columns.time, order, time, settings.time_gaps == "allow")
    return order


def _times(values: Values, name: str, episode: np.ndarray, date_format: str | None) -> tuple[np.ndarray, bool]:
    """Each row's, and whether those are dates."""
    if (absent := values.absent(name)).any():
        raise values.refuse(name, int(absent.argmax()), "Every row needs a time.")
    typed = pa.types.is_temporal(values.cells[name].type)
    written = not typed and (bool(date_format) or not values.is_numeric(name))
    time = _dates(values, name, episode, date_format) if written else values.numbers(name)
    if not np.isfinite(time).all():
        raise values.refuse(name, int(np.isinf(time).argmax()), "Times must be finite.")
    return time, typed or written


def _one_decision_each(values: Values, columns: Columns, episode: np.ndarray) -> bool:
    """Whether no episode has more than a step and the state that it led to, so that there is nothing to order."""
    if not columns.rewards or np.bincount(episode).max() > 2:
        return False
    return bool(np.bincount(episode, ~blank_rows(values, columns)).max() <= 1)


def _single_steps(values: Values, time: str | None, settings: ReadSettings) -> Order:
    """Each row as an episode, unless a time column shows that rows follow each other."""
    cells = values.cells
    order = Order(np.arange(len(cells)), np.arange(len(cells) + 1), np.arange(len(cells)))
    if time:
        with contextlib.suppress(InputError):  # single decisions can do without
            order.time, order.dated = _times(values, time, order.ids, settings.date_format)
    if time and settings.episode_end is None and (settings.time_column or _counts_steps(values, time)):
        raise _steps_without_episodes(cells, time, "marks no episode boundaries")
    if settings.episode_end is None:
        values.warnings.append(
            "The table has no episode column, so each row is read as one person with one decision. If people have "
            "several rows, pass --episode_column."
        )
    return order


def check_episode_column(values: Values, columns: Columns, order: Order, settings: ReadSettings) -> None:
    """For one that was found by its name. A database calls each row's own key `id`, too."""
    cells = values.cells
    if columns.episode is None or settings.episode_column or settings.episode_end:
        return
    single = len(order.ids) == len(cells)
    if single and columns.time and order.first_step is None and _counts_steps(values, columns.time):
        raise _steps_without_episodes(cells, columns.time, f"no two rows share their {columns.episode!r}")
    used = {columns.episode, columns.cluster, *columns.states, *columns.actions, *columns.sensitive}
    for name in cells.names:
        named_as_id = name.lower() == "id" or (single and _ID.search(name))
        if not named_as_id or name in used or len(cells.spellings(name)) > 1:
            continue
        codes = pd.factorize(cells[name].to_pandas().astype(str).mask(is_blank(cells[name])))[0][order.rows]
        splits = (codes != np.repeat(codes[order.starts[:-1]], np.diff(order.starts))).any()
        if 0 < codes.max() < np.sum(codes >= 0) - 1 and (single or splits):
            values.warnings.append(
                f"Episodes are read from {columns.episode!r}, but {name!r} groups the rows otherwise. If that tells "
                "people apart, pass it as --episode_column. If it is a site or a household, as --cluster_column."
            )


def _steps_without_episodes(cells: Cells, time: str, lack: str) -> InputError:
    return InputError(
        f"{cells.source} has steps in {time!r}, but {lack}. Name the column that identifies each episode or person "
        "with --episode_column or, if each row is a whole episode, pass --episode_end terminal. Its columns are "
        f"{listing(filter(None, cells.names), 30)}."
    )


def _counts_steps(values: Values, name: str) -> bool:
    """Whether the column is named as a step, or rises by one and starts again."""
    if "step" in name.lower():
        return True
    if pa.types.is_temporal(values.cells[name].type) or not values.is_numeric(name):
        return False
    gaps = np.diff(values.numbers(name))
    return bool((gaps < 0).any() and np.mean((gaps == 1) | (gaps < 0)) >= _COUNTER_SHARE)


def _episodes(values: Values, columns: Columns) -> tuple[np.ndarray, np.ndarray]:
    """Sorted episode ids, and each row's position among them."""
    if columns.episode is None:
        ends = values.flags(columns.terminal) | values.flags(columns.timeout)
        if not ends.any():
            raise InputError(f"{values.cells.source} marks no episode boundaries. Pass --episode_column.")
        values.warnings.append(
            "The table has no episode column, so an episode ends at each flagged row, in the file's order."
        )
        episode = np.cumsum(ends) - ends
        return np.arange(episode[-1] + 1), episode
    texts, codes = values.texts(columns.episode, LONGEST_ID)
    if (codes < 0).any():
        raise values.refuse(columns.episode, int((codes < 0).argmax()), "Every row needs its episode's id.")
    for text in (text for text in texts if text.lower() in MISSING_WORDS[:-1]):
        values.warnings.append(f"The rows whose {columns.episode!r} is {text!r} are read as one episode, with that id.")
    ids = np.array(texts)
    if all(re.fullmatch(r"0|-?[1-9]\d{0,17}", text) for text in texts):
        ids = ids.astype(np.int64)
    # Shorter first, so that P2 comes before P10 as 2 does before 10.
    by_id = np.lexsort((ids, np.char.str_len(ids))) if ids.dtype.kind == "U" else np.argsort(ids)
    return ids[by_id], np.argsort(by_id)[codes]


def _dates(values: Values, name: str, episode: np.ndarray, given: str | None) -> np.ndarray:
    """Each row's time in days. Day and month are told apart by the data, or where it matters by the user."""
    texts, codes = values.texts(name)

    def read(some: list[str], pattern: str) -> np.ndarray:
        try:
            stamps = pd.to_datetime(some, format=pattern, errors="coerce", utc=True)
        except ValueError as error:
            raise InputError(f"--date_format {pattern!r} is not a date format: {error}.") from error
        return np.asarray((stamps - pd.Timestamp(0, tz="UTC")).total_seconds()) / _SECONDS_A_DAY

    usual = [(day + clock).strip() for days in _DAYS.values() for day in days for clock in _CLOCKS]
    patterns = [given] if given else ["ISO8601", *_IN_UTC, *usual]
    readings = {
        pattern: read(texts, pattern) for pattern in patterns if pattern and np.isfinite(read(texts[:1], pattern)[0])
    }
    whole = {pattern: days[codes] for pattern, days in readings.items() if np.isfinite(days).all()}
    if not whole:
        best = min(readings.values(), key=lambda days: np.isnan(days).sum(), default=np.full(len(texts), np.nan))
        row = int(np.isnan(best[codes]).argmax())
        raise values.refuse(
            name, row, "That is not a number, or a date like the others. Fix it, or pass --date_format."
        )
    if "ISO8601" in whole:
        return whole["ISO8601"]
    if values.earlier.date_format in whole:
        return whole[values.earlier.date_format]
    # Most dates with a year of two digits also read with that first. That is a rival only if they then lie closer.
    span = min((np.ptp(days) for pattern, days in whole.items() if not pattern.startswith("%y")), default=np.inf)
    whole = {pattern: days for pattern, days in whole.items() if not pattern.startswith("%y") or np.ptp(days) < span}
    (first, days), *others = whole.items()
    values.date_format = None if others else first
    for other, other_days in others:
        differ = np.lexsort((days, episode)) != np.lexsort((other_days, episode))
        if differ.any():
            row = np.lexsort((days, episode))[differ.argmax()]
            raise values.refuse(
                name, row, f"That date can be read in two ways: pass --date_format '{first}' or '{other}'."
            )
    # Every reading gives the same order, so take the one with the most even gaps.
    return min(whole.values(), key=lambda option: float(np.ptp(np.diff(np.unique(option)))) if len(texts) > 1 else 0)


def _check_gaps(values: Values, name: str, order: Order, time: np.ndarray, allow: bool) -> None:
    dated = order.dated
    later = np.setdiff1d(np.arange(len(time)), order.starts, assume_unique=True)
    if not len(later):
        return
    gaps = time[order.rows[later]] - time[order.rows[later - 1]]

    def refuse(index: int, complaint: str) -> InputError:
        position = later[index]
        episode = order.ids[np.searchsorted(order.starts, position, side="right") - 1]
        before = values.cells.where(order.rows[position - 1])
        return values.refuse(name, order.rows[position], complaint.format(episode=episode, before=before))

    if (gaps == 0).any():
        raise refuse(
            int((gaps == 0).argmax()), "Episode {episode} has that step repeated: see {before}. Remove the duplicate."
        )
    if gaps.max() <= _UNEVEN * gaps.min():
        return
    counter = not dated and not (gaps % 1).any() and ("step" in name.lower() or np.mean(gaps == 1) >= _COUNTER_SHARE)
    if counter and not allow:
        raise refuse(
            int((gaps > gaps.min()).argmax()),
            "Episode {episode} is missing a step between {before} and this one. Add it, or pass --time_gaps allow.",
        )
    values.warnings.append(
        f"Time gaps in {name!r} are uneven: from {gaps.min():g} to {gaps.max():g}{' days' if dated else ''}. Each row "
        "counts as one step, however long it took."
    )
