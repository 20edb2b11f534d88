"""The commands that turn a saved policy into something else: rules, or an ONNX model."""

import json
import logging
from pathlib import Path

from fairdice import api
from fairdice.base.errors import InputError
from fairdice.cli.outputs import output_path
from fairdice.cli.policies import open_policy
from fairdice.config.commands import Output, Printing
from fairdice.config.fields import Flags, pick
from fairdice.reports.console import print_table
from fairdice.reports.rules import explanation_lines, explanation_tables

log = logging.getLogger("fairdice")


def explain(arguments: list[str], flags: Flags) -> None:
    if "dataset" not in flags:
        raise InputError("Pass --dataset, the log on whose people the policy is to be explained.")
    policy = open_policy(arguments[0], flags)
    found = api.explain(policy, **{name: value for name, value in flags.items() if name not in ("json", "learner")})
    for warning in found["warnings"]:
        log.warning(warning)
    if pick(Printing, flags).json:
        print(json.dumps(found, indent=2))
        return
    for table in explanation_tables(found):
        print_table(table)
    print("", *explanation_lines(found), sep="\n")


def _is_export(path: Path) -> bool:
    with path.open("rb") as file:
        return b"fairdice" in file.read(16) and path.suffix == ".onnx"


def export(arguments: list[str], flags: Flags) -> None:
    path = output_path(pick(Output, flags), _is_export)
    meanings = api.export(open_policy(arguments[0], flags), path)
    print(f"Wrote {path}.", *(f"  {name}: {meaning}" for name, meaning in meanings.items()), sep="\n")
