"""The `fairdice` command: choosing a subcommand, and turning errors into messages and exit statuses."""

import importlib
import io
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from fairdice.base.errors import InputError, TrainingError, nearest
from fairdice.base.version import __version__
from fairdice.cli.flags import format_help, split
from fairdice.config import commands as own
from fairdice.config.counterfactual import CounterfactualSettings
from fairdice.config.data import ReadSettings
from fairdice.config.fields import Field, fields_of, refuse_unknown, setting
from fairdice.config.learners import AutoConfig, CqlConfig, FairDiceConfig, FqiConfig, IqlConfig, ModtConfig
from fairdice.config.run import RunSettings


@dataclass(frozen=True)
class _Preset:
    config: str | None = setting(None, "a YAML file, a run's folder, or a preset such as `published`")


@dataclass(frozen=True)
class Command:
    module: str
    usage: str
    description: str
    arguments: tuple[int, int]
    """The least and the most arguments without a flag."""
    groups: dict[str, tuple[type, ...]]

    def grouped_fields(self) -> dict[str, dict[str, Field]]:
        seen: dict[str, Field] = {}
        grouped = {}
        for title, classes in self.groups.items():
            grouped[title] = {
                name: field for cls in classes for name, field in fields_of(cls).items() if name not in seen
            }
            seen |= grouped[title]
        return grouped


_READING: dict[str, tuple[type, ...]] = {"reading the data": (ReadSettings,)}
_FAIRNESS: dict[str, tuple[type, ...]] = {"counterfactual fairness": (CounterfactualSettings,)}
_TRAINING: dict[str, tuple[type, ...]] = {
    "the run": (_Preset, RunSettings),
    "the learner": (FairDiceConfig,),
    "--beta auto": (AutoConfig,),
    "fair IQL and fair CQL": (CqlConfig, IqlConfig),
    "preference-conditioned baselines": (ModtConfig,),
    "fitted Q iteration": (FqiConfig,),
    **_FAIRNESS,
    **_READING,
}
COMMANDS = {
    "train": Command(
        "training",
        "[--dataset DATA] [--env_name E] [--learner L] [--out RUN]",
        "Train a policy, save it, and evaluate it if there is an environment. With no flags, run MO-GroupFair.",
        (0, 0),
        _TRAINING,
    ),
    "evaluate": Command(
        "policies",
        "RUN [--env_name E] [--dataset DATA] [--json]",
        "Score a saved policy in a simulator, or from a log alone.",
        (1, 1),
        {"options": (own.EvaluateSettings, own.OwnLearner, own.Printing), **_FAIRNESS, **_READING},
    ),
    "act": Command(
        "policies",
        "RUN --dataset DATA --out FILE.csv",
        "Write a log again with the policy's choice beside each row.",
        (1, 1),
        {"options": (own.ActSettings, own.Output, own.OwnLearner), **_READING},
    ),
    "inspect": Command(
        "datasets",
        "DATA [--json]",
        "Show what a log holds, how it was read, and what will hurt training.",
        (1, 1),
        {"options": (own.Printing,), **_READING},
    ),
    "convert": Command(
        "datasets",
        "DATA --out FILE",
        "Rewrite any readable log in the native format, or for Minari.",
        (1, 1),
        {"options": (own.Output, own.ConvertSettings), **_FAIRNESS, **_READING},
    ),
    "collect": Command(
        "datasets",
        "--env_name E [--quality Q] [--episodes N] --out FILE",
        "Make a dataset in a simulator.",
        (0, 0),
        {"options": (own.CollectSettings, own.Output, own.OwnLearner)},
    ),
    "fetch": Command(
        "datasets",
        "--env_name E [--policies]",
        "Download a D4MORL dataset, or the policies that made it.",
        (0, 0),
        {"options": (own.FetchSettings,)},
    ),
    "sweep": Command(
        "training",
        "[SWEEP.yaml] [--beta 0.1 1 --seed 0 1 2 ...] --out DIR",
        "Train a grid. Any train flag may take several values.",
        (0, 1),
        {"the sweep": (own.SweepSettings, own.SlurmSettings), **_TRAINING},
    ),
    "compare": Command(
        "training",
        "DATA --out DIR",
        "Compare counterfactually fair FQI, its baselines and the logged practice on a log. Writes a report.",
        (0, 1),
        {"the runs": (_Preset, RunSettings), "the learners": (FqiConfig,), **_FAIRNESS, **_READING},
    ),
    "baselines": Command(
        "results",
        "--env_name E [--quality A,B] [--out DIR]",
        "Score an environment's own agents.",
        (0, 0),
        {"options": (_Preset, own.BaselineSettings, own.Printing)},
    ),
    "report": Command(
        "results",
        "DIR [DIR ...]",
        "Write report.html, figures and tables for runs or sweeps, into the first folder.",
        (1, sys.maxsize),
        {"options": (own.ReportSettings,)},
    ),
    "dashboard": Command(
        "results",
        "--wandb_entity NAME",
        "Create a ready Weights & Biases workspace.",
        (0, 0),
        {"options": (own.DashboardSettings,)},
    ),
}
_OPEN_ENDED = ("train", "sweep", "compare", "evaluate")  # they check their own flags: a learner or an alias adds some


def _overview() -> str:
    lines = [f"  {name:<10} {command.description.split('. ')[0].rstrip('.')}" for name, command in COMMANDS.items()]
    return "\n".join(
        [
            "usage: fairdice COMMAND [flags]",
            "",
            "Fair offline reinforcement learning.",
            "",
            *lines,
            "",
            "`fairdice COMMAND --help` lists a command's flags.",
        ]
    )


def _dispatch(name: str, words: Sequence[str]) -> int:
    if name not in COMMANDS:
        raise InputError(f"Unknown command {name!r}. {nearest(name, COMMANDS)}")
    command = COMMANDS[name]
    groups = command.grouped_fields()
    if {"-h", "--help"} & {*words}:
        print(format_help(name, command.usage, command.description, groups))
        return 0
    fields = {flag: field for group in groups.values() for flag, field in group.items()}
    arguments, flags = split(words, fields, several=name == "sweep")
    if name not in _OPEN_ENDED:
        refuse_unknown(flags, fields)
    least, most = command.arguments
    if len(arguments) > most:
        raise InputError(
            f"Did not expect {arguments[most]!r}. A list inside one value uses commas, and only `fairdice sweep` takes "
            f"several values. A switch takes True or False. Usage: fairdice {name} {command.usage}"
        )
    if len(arguments) < least:
        raise InputError(f"An argument is missing. Usage: fairdice {name} {command.usage}")
    values = flags if name == "sweep" else {flag: given[0] for flag, given in flags.items()}
    return int(getattr(importlib.import_module(f"fairdice.cli.{command.module}"), name)(arguments, values) or 0)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The status is 2 for a mistake in the input, 1 for a failure, and 130 after Ctrl-C."""
    words = list(sys.argv[1:] if argv is None else argv)
    if not words or words[0] in ("-h", "--help", "help", "--version"):
        print(f"fairdice {__version__}" if words == ["--version"] else _overview())
        return 0
    from fairdice.training.process import show_messages

    show_messages()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a user's text may not fit the terminal's encoding
    try:
        return _dispatch(words[0], words[1:])
    except (InputError, TrainingError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except BrokenPipeError:
        return 1
    except OSError as error:
        print(
            f"Error: {error.filename or 'a file'}: {error.strerror or error}. Existing files are intact.",
            file=sys.stderr,
        )
        return 2
    except KeyboardInterrupt:
        print(
            "Interrupted. To resume a run, a sweep or a download, give the same command with the same --out.",
            file=sys.stderr,
        )
        return 130
