"""An invented outreach service, whose truth is known. `python scripts/outreach.py` writes examples/outreach.csv.

Nurses can visit a fifth of people. Those in remote places stay well less often, and get fewer visits.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit


def people(count: int, rng: np.random.Generator) -> pd.DataFrame:
    remote = rng.random(count) < 0.3
    return pd.DataFrame(
        {
            "region": np.where(remote, "remote", "town"),
            "need": np.round(np.clip(rng.normal(4.5 + remote, 2.2), 0, 10), 1),
            "age": np.clip(rng.normal(72, 8, count), 55, 99).astype(int),
            "lives_alone": np.where(rng.random(count) < 0.4, "yes", "no"),
        }
    )


def chance_of_staying_well(frame: pd.DataFrame) -> np.ndarray:
    """(n, 2) after a letter, and after a visit."""
    remote = np.asarray(frame.region == "remote")
    need = np.asarray(frame.need)
    usual = 1.9 - 0.22 * need - 1.4 * remote - 0.02 * (np.asarray(frame.age) - 72)
    effect = 2.8 * expit(need - 5) * (1 - 0.4 * remote) + 0.3 * np.asarray(frame.lives_alone == "yes")
    return expit(np.column_stack([usual, usual + effect]))


def chance_of_a_visit(frame: pd.DataFrame) -> np.ndarray:
    return np.asarray(expit(-1.25 + 0.1 * (frame.need - 5) - 0.5 * (frame.region == "remote")))


def outreach_log(count: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    frame = people(count, rng)
    visited = rng.random(count) < chance_of_a_visit(frame)
    well = rng.random(count) < chance_of_staying_well(frame)[np.arange(count), 1 * visited]
    return (
        frame.assign(action=np.where(visited, "visit", "letter"), stayed_well=1 * well).rename_axis("id").reset_index()
    )


if __name__ == "__main__":
    outreach_log(8000, 0).to_csv(Path(__file__).parent.parent / "examples" / "outreach.csv", index=False)
