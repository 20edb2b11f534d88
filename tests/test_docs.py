"""The manual's `sh` and `python` blocks run, in order. A Python block that starts with a file name is saved as that."""

import re
import shlex
import sys
from pathlib import Path

import pytest
from helpers import ROOT

from fairdice.cli.main import main

PAGES = [ROOT / "README.md", ROOT / "datasets" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SMALL = {"train": ["--total_train_steps", "50"], "collect": ["--episodes", "60"]}


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_the_commands_and_code_run(page, monkeypatch, capsys):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for language, code in blocks(page):
        if named := re.match(r"# (\w+\.py)\n", code):
            Path(named[1]).write_text(code)
        elif language == "python":
            exec(code, {})
        else:
            for program, *words in (shlex.split(line, comments=True) for line in code.splitlines()):
                assert program == "fairdice" and main(words + SMALL.get(words[0], [])) == 0, capsys.readouterr().err


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
