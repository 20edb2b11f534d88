#!/usr/bin/env bash
# Sets everything up, then runs the tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
bash scripts/setup.sh
exec "${FAIRDICE_VENV:-.venv}/bin/python" -m pytest -q -n auto --maxprocesses 4 --dist worksteal "$@"
