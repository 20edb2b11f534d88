#!/usr/bin/env bash
# Runs the tests against the lowest versions that pyproject.toml allows, in .venv-lowest. Arguments go to pytest.
# PYTHON names a Python 3.11, the lowest that is allowed, and FAIRDICE_VENV another folder.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
venv=${FAIRDICE_VENV:-.venv-lowest}
"${PYTHON:-python3.11}" -m venv "$venv"
"$venv/bin/python" - > "$venv/lowest.txt" <<'PYTHON'
import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = [own for name, own in project["optional-dependencies"].items() if name not in ("cuda", "tpu")]
for requirement in sum(extras, project["dependencies"]):
    print(re.sub(r">=([^,]+).*", r"==\1", requirement))
PYTHON
"$venv/bin/python" -m pip install --quiet --no-compile -r "$venv/lowest.txt"
"$venv/bin/python" -m pip install --quiet --no-deps --editable .
exec "$venv/bin/python" -m pytest -q "$@"
