"""What the terminal says while work goes on."""

import contextlib
import time

from fairdice.base.progress import listening, tracked
from fairdice.tracking import terminal
from fairdice.tracking.observers import watching
from fairdice.tracking.terminal import Pace


def paced(*moments):
    """After each (second, share)."""
    now = [0]
    pace = Pace("Training", 0, lambda: now[0])
    for now[0], share in moments:
        pace.reach(share)
    return str(pace)


def test_a_slow_first_step_is_no_ground_for_an_estimate():
    assert paced((7, 0)) == "0:00:07 so far"
    assert paced((32, 0.01)) == "1%, 0:00:32 so far"  # at that pace, 53 minutes
    assert paced((32, 0.01), (33, 0.02), (41, 0.1)) == "10%, 0:01:30 left"


def test_an_estimate_grows_while_a_step_hangs():
    assert paced((1, 0.1), (5, 0.5)) == "50%, 0:00:05 left"
    assert paced((1, 0.1), (5, 0.5), (9, 0.5)) == "50%, 0:00:10 left"


def test_a_loop_is_heard_only_while_someone_listens_and_ends_even_if_it_is_left():
    heard = []
    with listening(lambda *said: heard.append(said)), contextlib.closing(tracked("folds", "abcd")) as loop:
        assert [next(loop), next(loop)] == ["a", "b"]
    assert list(tracked("folds", "ab")) == ["a", "b"]
    assert heard == [("folds", 0), ("folds", 0.25), ("folds", 1)]


def test_silent_work_shows_its_stage_and_its_outermost_loop(capsys, monkeypatch):
    monkeypatch.setattr(terminal, "_SECONDS_TO_FIRST_LINE", 0.5)
    said = ""
    with watching(True) as observer:
        observer.stage("Scoring")
        for _ in tracked("rules", [0]):
            for _ in tracked("folds", [0]):
                deadline = time.monotonic() + 60
                while "so far" not in said and time.monotonic() < deadline:
                    time.sleep(0.05)
                    said += capsys.readouterr().err
    assert said.startswith("Scoring...\nScoring (rules): 0:00:0")
