#!/usr/bin/env bash
# Sets everything up, then runs `fairdice train` with any flags given.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
bash "$root/scripts/setup.sh"
exec "${FAIRDICE_VENV:-$root/.venv}/bin/fairdice" train "$@"
