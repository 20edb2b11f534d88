#!/usr/bin/env bash
# Sets everything up, then trains on the outreach example or, given flags, runs `fairdice train` with those.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
bash "$root/scripts/setup.sh"
if [ $# -eq 0 ]; then
    set -- --dataset "$root/examples/outreach.csv" --state_columns region,need,age,lives_alone \
        --reward_columns stayed_well --fair_across region --welfare maxmin --budget visit=0.2 \
        --holdout 0.3 --front_points 9
fi
exec "${FAIRDICE_VENV:-$root/.venv}/bin/fairdice" train "$@"
