"""Where a command line of FairDICE's scripts, or of the replication's, means something else here."""

from fairdice.config.presets import preset_folder, read_yaml
from fairdice.config.run import Config, known_fields

_SCRIPT_FLAGS = frozenset({"divergence", "loss_kind"})


def script_warnings(config: Config, declares_scale: bool) -> list[str]:
    """Their lines all name `--preference_dist` and `--divergence`, and leave much to defaults that are not ours."""
    if "preference_dist" not in config.given or not config.given & _SCRIPT_FLAGS:
        return []
    ours = config.flat()
    if not declares_scale:
        ours["normalize_reward"] = bool(ours["normalize_reward"])
    theirs = read_yaml(preset_folder() / "published.yaml") | {"normalize_reward": False}
    fields = known_fields()
    left_out = {name: fields[name].parse(value) for name, value in theirs.items() if name not in config.given}
    differing = [f"--{name} {value}" for name, value in left_out.items() if ours.get(name, value) != value]
    found = []
    if differing:
        found.append(f"FairDICE's scripts have other defaults. For the same experiment, add {' '.join(differing)}")
    if not (config.run.dataset or "episodes" in config.given):
        found.append(
            f"FairDICE's scripts read a file under data/. There is none, so {config.run.episodes} episodes are "
            "collected. --episodes asks for more."
        )
    return found
