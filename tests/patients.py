"""An untidy table of invented patients, as an analyst might export it."""

import numpy as np
import pandas as pd

FLAGS = (
    "--episode_column Patient --time_column Visit --state_columns Pressure,Weight,Smoker --action_columns Treatment "
    "--reward_columns Relief,Harm --minimise Harm --sensitive_columns Sex,Origin --missing carry --missing_reward zero"
)
ACTIONS = np.array(["wait", "low dose", "high dose"])


def patients(count, seed=0):
    rng, rows = np.random.default_rng(seed), []
    sex, origin, smoker = rng.integers(2, size=count), rng.choice(3, count, p=[0.6, 0.3, 0.1]), rng.random(count) < 0.3
    visits, shift = rng.integers(1, 9, count), 8 * sex + 6 * origin
    pressure, weight = 130 + shift + 10 * rng.normal(size=count), 70 + 10 * sex + 8 * rng.normal(size=count)
    for visit in range(9):
        dose = np.clip(np.round((pressure - 120) / 20 + 0.3 * sex + rng.normal(size=count)), 0, 2).astype(int)
        last = visit == visits
        frame = {
            "Patient": [f"P-{number:04}" for number in range(count)],
            "Visit": (pd.Timestamp("2024-01-01") + pd.Timedelta(days=30 * visit)).strftime("%Y-%m-%d"),
            "Sex": np.array(["female", "male"])[sex],
            "Origin": np.array(["<b>north", "south", "île"])[origin],
            "Pressure": np.where(rng.random(count) < 0.03, np.nan, pressure.round(1)),
            "Weight": np.where(rng.random(count) < 0.1, np.nan, weight.round(1)),
            "Smoker": np.where(smoker, "yes", "never"),
            "Treatment": np.where(last, None, ACTIONS[dose]),
            "Relief": np.where(
                last | (rng.random(count) < 0.01), np.nan, dose * (pressure - 125) / 15 + rng.normal(size=count)
            ),
            "Harm": np.where(last, np.nan, 0.4 * dose**2 + 0.2 * smoker * dose + 0.3 * rng.random(count)),
            "Notes": "seen",
        }
        rows.append(pd.DataFrame(frame)[visit <= visits])
        pressure = 130 + 0.6 * (pressure - 130) + 0.4 * shift - 4 * dose + 3 * smoker + 6 * rng.normal(size=count)
        weight = weight + rng.normal(size=count)
    return pd.concat(rows).sample(frac=1, random_state=seed)
