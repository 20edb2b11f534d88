#!/usr/bin/env bash
# FairDICE against each long-term world's logging agent (docs/results.md): scripts/study_longterm.sh DIR
set -euo pipefail
out=${1:?usage: $0 DIR}
for study in Lending:max-utility:500 Attention:greedy:2000 College:robust:2000 Disease:centrality:10000; do
  IFS=: read -r world agent episodes <<<"$study"
  fairdice sweep --env_name "$world" --quality "$agent" --action_noise 0.1 --episodes "$episodes" \
    --learner fairdice --lambda 0 --seed 0 1 2 --out "$out/$world"
  fairdice baselines --env_name "$world" --quality "$agent" --out "$out/$world"
done
