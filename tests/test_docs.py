"""The manual's `sh` and `python` blocks run, in order. A Python block that starts with a file name is saved as that."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, read_rows

import fairdice
from fairdice.cli.commands import COMMANDS
from fairdice.cli.flags import split
from fairdice.cli.main import main

PAGES = [
    ROOT / "README.md",
    ROOT / "CONTRIBUTING.md",
    ROOT / "datasets" / "README.md",
    *sorted((ROOT / "docs").glob("*.md")),
]
SMALL = {
    "train": ["--total_train_steps", "50"],
    "collect": ["--episodes", "60"],
    "compare": ["--first_episodes=100", "--cf_model=linear", "--q_model=linear", "--unfairness_curve=False"],
}


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_the_commands_and_code_run(page, monkeypatch, capsys):
    monkeypatch.setattr(sys, "path", list(sys.path))
    shutil.copytree(ROOT / "examples", "examples")
    for language, code in blocks(page):
        if named := re.match(r"# (\w+\.py)\n", code):
            Path(named[1]).write_text(code)
        elif language == "python":
            exec(code, {})
        else:
            for program, *words in (shlex.split(line, comments=True) for line in code.splitlines()):
                assert program == "fairdice" and main(words + SMALL.get(words[0], [])) == 0, capsys.readouterr().err


def test_the_commands_that_are_too_large_to_run_have_valid_flags():
    text = "\n".join(page.read_text() for page in PAGES).replace("\\\n", "")
    lines = [line for block in re.findall(r"^```text\n(.*?)^```", text, re.M | re.S) for line in block.splitlines()]
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("fairdice ")]
    assert len(commands) > 15
    for name, *words in commands:
        fields = {flag: field for group in COMMANDS[name].grouped_fields().values() for flag, field in group.items()}
        for flag, values in split(words, fields, several=name == "sweep")[1].items():
            assert all(fields[flag].parse(value) is not None or value == "auto" for value in values), flag


def test_the_api_reference_is_made_from_todays_docstrings():
    page = runpy.run_path(str(ROOT / "scripts" / "api_reference.py"))["page"]()
    assert all(f"### {name}\n" in page for name in {*fairdice.__all__} - {"__version__"})
    assert (ROOT / "docs" / "api.md").read_text() == page, "run python scripts/api_reference.py"


def test_a_part_of_the_study_runs_and_reaches_its_table():
    Path("study/data").mkdir(parents=True)
    fairdice.collect("MO-RandomMOMDP", episodes=1000).save("study/data/MOMDP-large.npz")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    words = ["bash", ROOT / "scripts" / "reproduce.sh", "small", "study", "alpha", "report", "--", "--alpha", "0", "4"]
    done = subprocess.run(words, capture_output=True, text=True, env=os.environ | {"PATH": path})
    assert done.returncode == 0, done.stderr
    plain, fair = (float(row["worst_return"]) for row in read_rows("study/alpha/results.csv"))
    assert plain < fair and f"{fair:.3f}" in Path("study/tables.md").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
