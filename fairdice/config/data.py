"""Settings that say where a log comes from and how to read it."""

from dataclasses import dataclass

from fairdice.config.fields import setting

MAX_SEED = 2**31 - 1


@dataclass(frozen=True)
class TaskSettings:
    """Which task the data belongs to."""

    env_name: str | None = setting(None, "a fairdice, MO-Gymnasium or user-registered environment")
    env_kwargs: dict[str, object] | None = setting(None, "the environment's keywords, as a JSON object")
    quality: str | None = setting(
        None, "the behaviour that made the data, such as expert or random", none_is_a_name=True
    )
    preference_dist: str | None = setting(
        None, "D4MORL's spread of preferences (uniform unless given)", choices=("uniform", "wide", "narrow")
    )


@dataclass(frozen=True)
class ReadSettings(TaskSettings):
    """How to read a log, and which episodes to keep."""

    episode_column: str | None = setting(None, "the column that names each episode or person")
    time_column: str | None = setting(None, "the column of step numbers, times or dates")
    state_columns: tuple[str, ...] | None = setting(None, "the columns that the policy sees")
    action_columns: tuple[str, ...] | None = setting(None, "the decision: one column, or several of numbers")
    reward_columns: tuple[str, ...] | None = setting(None, "one column for each objective")
    terminal_column: str | None = setting(None, "true where an episode really ended, rather than was cut off")
    sensitive_columns: tuple[str, ...] | None = setting(None, "each person's group; kept, but not shown to the policy")
    allowed_action_columns: tuple[str, ...] | None = setting(
        None, "a true-or-false column for each action, named after it: whether it may be chosen in that row"
    )
    propensity_column: str | None = setting(None, "the known chance of the logged action (estimated unless given)")
    cluster_column: str | None = setting(None, "schools, wards, households: never split, and the unit of intervals")
    category_columns: tuple[str, ...] | None = setting(
        None, "state columns to one-hot encode although they hold numbers"
    )
    layout: str | None = setting(
        None,
        "row: an action stands beside its state; pycfrl: beside the next state (detected unless given)",
        choices=("row", "pycfrl"),
    )
    encoding: str | None = setting(None, "a text table's encoding, such as cp1252 (UTF-8 unless given)")
    delimiter: str | None = setting(
        None, "what separates a text table's cells: a character, tab or space (detected unless given)", verbatim=True
    )
    header_row: int | None = setting(None, "the row that names its columns, from 1 (detected unless given)", least=1)
    decimal: str | None = setting(None, "a table's decimal mark (detected unless given)", choices=("point", "comma"))
    date_format: str | None = setting(None, "the time column's format, such as %d/%m/%Y")
    time_gaps: str = setting("error", "what a skipped step number is", choices=("error", "allow"))
    missing: str = setting("error", "missing state values; carry repeats the last one seen", choices=("error", "carry"))
    missing_reward: str = setting(
        "error", "missing rewards; censored: the person was lost to follow-up", choices=("error", "zero", "censored")
    )
    minimise: tuple[str, ...] | None = setting(None, "objectives that are harms: their sign is flipped")
    episode_end: str | None = setting(
        None, "read every episode's end as this, whatever the file says", choices=("terminal", "timeout")
    )
    detect_extraction: bool = setting(True, "episodes that stop at a table's last date were cut off by its extraction")
    horizon: int | None = setting(None, "the time limit of a flat file or pickle that does not mark time-outs", least=1)
    action_type: str | None = setting(None, "detected unless given", choices=("discrete", "continuous"))
    joint_actions: bool = setting(True, "detect several action columns of a few whole numbers as one discrete action")
    action_low: tuple[float, ...] | None = setting(None, "lower bounds of continuous actions (else the data's)")
    action_high: tuple[float, ...] | None = setting(None, "upper bounds of continuous actions (else the data's)")
    d4rl_objectives: str | None = setting(
        None,
        "replace a D4RL file's reward by speed and energy, for this robot",
        choices=("hopper", "walker2d", "halfcheetah", "ant"),
    )
    first_episodes: int | None = setting(None, "keep only the first N episodes", least=1)
    episode_share: float | None = setting(None, "keep a random share of the episodes", above=0, most=1)
    drop_preferences: tuple[float, ...] | None = setting(
        None, "LOW,HIGH: drop episodes whose preference has every entry in this range", least=0, most=1
    )
    memory_gb: float | None = setting(None, "the most memory that the data may take (detected unless given)", above=0)
    data_seed: int = setting(0, "seeds --episode_share, --holdout and collected data", least=0, most=MAX_SEED)
