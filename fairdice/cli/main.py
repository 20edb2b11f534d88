"""The `fairdice` command: choosing a subcommand, and turning errors into messages and exit statuses."""

import importlib
import io
import sys
from collections.abc import Sequence

from fairdice.base.errors import InputError, TrainingError, nearest
from fairdice.base.version import __version__
from fairdice.cli.commands import COMMANDS
from fairdice.cli.flags import format_help, split
from fairdice.config.auto import AutoConfig
from fairdice.config.fields import fields_of, refuse_unknown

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
    if {"-h", "--help", "--help=all"} & {*words}:
        auto = fields_of(AutoConfig) if name in ("train", "sweep") else {}
        shown = groups if {"all", "--help=all"} & {*words} else command.common_fields()
        print(format_help(name, command.usage, command.description, shown, auto))
        if shown != groups:
            print(f"These are the common flags. `fairdice {name} --help all` lists every one.")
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
    from fairdice.training.process import collect_seldom, keep_interrupts, show_messages

    collect_seldom()
    show_messages()
    keep_interrupts()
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
        where = error.filename or "Cannot write the output"
        print(f"Error: {where}: {error.strerror or error}. Existing files are intact.", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print(
            "Interrupted. To resume a run, a sweep or a download, give the same command with the same --out.",
            file=sys.stderr,
        )
        return 130
