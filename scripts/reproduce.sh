#!/usr/bin/env bash
# The experiments of docs/replication.md and docs/auto-results.md. The same command resumes them.
#
#   scripts/reproduce.sh small|published DIR [PART ...] [-- FLAGS FOR EVERY SWEEP]
#
# small suits two cores. published needs a GPU, or `-- --executor slurm --partition NAME`.
# With no PART it runs data, the parts in STUDY below, and report. Those in EXTRA run only by name.
# POLICIES names the folder of D4MORL's behaviour policies (datasets/pgmorl; see datasets/README.md).
# SEEDS, such as "0 1 2", replaces the seeds of the costly sweeps.
# PUBLISHED names the replication's table of runs, to set its scores beside ours.
# A file DIR/data/ROBOT-QUALITY.npz that exists is used as it is, so official data can be converted to there.
# shellcheck disable=SC2046,SC2086  # lists of names without spaces are split on purpose
set -euo pipefail
usage="usage: $0 small|published DIR [PART ...] [-- FLAGS]"
size=${1:?$usage} out=${2:?$usage} parts=()
shift 2
while [[ $# -gt 0 && $1 != -- ]]; do parts+=("$1") && shift; done
given=("${@:2}") flags=("${@:2}")
scripts=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
policies=${POLICIES:-datasets/pgmorl}
[[ $policies == /* ]] || policies=$PWD/$policies
[[ ${PUBLISHED:-/} == /* ]] || PUBLISHED=$PWD/$PUBLISHED
STUDY=(beta fronts auto-expert auto-amateur images people cloning rooms broadcast negative alpha) # the longest first
EXTRA=(choice critics wide)
ALL=("${STUDY[@]}" "${EXTRA[@]}")

robots="Hopper-v2 Hopper-v3 Walker2d-v2 HalfCheetah-v2 Swimmer-v2 Ant-v2"
betas="1e-5 1e-4 1e-3 0.01 0.1 1 10"
of() { for robot in $robots; do for quality in "$@"; do echo "data/$robot-$quality.npz"; done; done; }
case $size in
  small)
    episodes=1000 seeds="0 1 2" few=${SEEDS:-0} recipe="" scored=20 auto_scored=50 lanes=2 flags+=(--group_size 1)
    one=data/HalfCheetah-v2-expert.npz
    some="$one data/Hopper-v2-amateur.npz data/Walker2d-v2-expert.npz data/Hopper-v3-amateur.npz"
    penalised="1e-3 0.1 10" conservative="$one data/Hopper-v2-amateur.npz"
    ;;
  published)
    episodes=50000 seeds=$(seq 0 9) few=${SEEDS:-$seeds} recipe="--config published" scored=100 auto_scored=100 lanes=1
    one=$(of expert amateur) some=$one conservative=$one penalised=$betas
    ;;
  *) echo "$usage" >&2 && exit 2 ;;
esac
for part in "${parts[@]}"; do
  [[ " data ${ALL[*]} report " == *" $part "* ]] || { echo "The parts are: data ${ALL[*]} report" >&2 && exit 2; }
done

collect() { # NAME FLAGS
  [[ -f data/$1.npz ]] || fairdice collect --out "data/$1.npz" "${@:2}"
}
sweep() { fairdice sweep "$@" --out "$part" ${flags[@]+"${flags[@]}"}; }
by_recipe() { # DATASETS FLAGS. The published recipe has a deeper network for Hopper-v3, and a narrower one for Ant.
  local own
  if [[ $size == small ]]; then
    sweep --dataset $1 "${@:2}"
    return
  fi
  own=$(printf '%s\n' $1 | grep -v -e Hopper-v3 -e Ant-v2) && sweep $recipe --dataset $own "${@:2}"
  own=$(printf '%s\n' $1 | grep Hopper-v3) && sweep $recipe --dataset $own --num_layers 4 "${@:2}"
  own=$(printf '%s\n' $1 | grep Ant-v2) && sweep $recipe --dataset $own --hidden_dim 512 "${@:2}"
}

run() {
  local part=$1
  case $part in
    data)
      for robot in $robots; do
        for quality in expert amateur; do
          collect "$robot-$quality" --env_name "MO-$robot" --quality $quality --episodes $episodes --policies "$policies"
        done
      done
      collect GroupFair-amateur --env_name MO-GroupFair --quality amateur --episodes 1000
      collect GroupFair-expert --env_name MO-GroupFair --quality expert --episodes 1000
      collect GroupFair-negative --env_name MO-GroupFair --env_kwargs '{"reward_shift": -1}' --episodes 200
      collect FourRooms --env_name MO-FourRooms --quality biased --episodes 1000
      collect MOMDP --env_name MO-RandomMOMDP --episodes 100
      collect MOMDP-large --env_name MO-RandomMOMDP --episodes 10000
      collect Minecart --env_name MO-Minecart-RGB --quality skewed --episodes 500
      ;;
    auto-*) sweep --dataset $(of "${part#auto-}") --beta auto --seed $few --eval_episodes $auto_scored ;;
    cloning) by_recipe "$(of expert amateur)" --learner bc --seed $few --eval_episodes $scored ;;
    beta)
      local more="--holdout 0.2 --eval_episodes $scored --seed $few ${recipe:+--loss_kind fixed-fairdice}"
      by_recipe "$some" --beta $betas $more ${recipe:+--lambda 0}
      by_recipe "$one" --beta $penalised --lambda 1e-4 0.1 $more
      ;;
    broadcast)
      by_recipe "$one" --learner fairdice bc --loss_kind wrong-broadcast --beta 1e-3 10 --seed $seeds \
        --eval_episodes $scored
      ;;
    alpha) sweep --dataset data/MOMDP-large.npz --learner fairdice-tabular --beta 0.01 --gamma 0.95 --alpha 0 0.5 1 2 4 ;;
    fronts)
      local both="--drop_preferences none 0.4,0.6 --seed $few --eval_episodes 10"
      for learner in bc-p morvs-p modt-p; do
        sweep --dataset $one $both --learner $learner ${recipe:+--config published-$learner}
      done
      by_recipe "$one" $both --learner fairdice optidice --beta 0.1
      sweep --dataset $one $both --beta auto
      ;;
    negative)
      sweep --dataset data/GroupFair-negative.npz --normalize_reward False --u_nonlinearity piecewise --beta 10 auto --seed $few
      ;;
    rooms)
      sweep --dataset data/FourRooms.npz --learner fairdice-auto bc --seed $seeds
      sweep --dataset data/FourRooms.npz --learner fairdice optidice --beta 0.1 --seed $few
      ;;
    people)
      sweep --dataset data/GroupFair-amateur.npz --beta auto --criterion mean episode --seed $few
      sweep --dataset data/GroupFair-amateur.npz --beta 10 --seed $few
      sweep --dataset data/GroupFair-expert.npz --beta auto --seed $few
      ;;
    images)
      sweep --dataset data/Minecart.npz --beta auto --seed $seeds --eval_episodes 200
      sweep --dataset data/Minecart.npz --config minecart --learner bc fairdice --seed $few --eval_episodes 200
      ;;
    choice) sweep --dataset data/GroupFair-amateur.npz --beta $betas --holdout 0.2 --seed $few ;;
    wide)
      for robot in $robots; do
        collect "$robot-wide" --env_name "MO-$robot" --preference_dist wide --episodes $episodes --policies "$policies"
      done
      sweep --dataset $(of wide) --beta auto --seed $few --eval_episodes $auto_scored
      ;;
    critics)
      sweep --dataset data/FourRooms.npz data/MOMDP.npz --learner fair-iql fair-cql --alpha 0 1 --seed $few
      sweep --dataset $(of expert amateur) --learner optidice fair-iql --seed $few --eval_episodes $scored
      sweep --dataset $conservative --learner fair-cql --seed $few --eval_episodes $scored
      ;;
    report)
      for part in "${ALL[@]}"; do
        [[ ! -d $part ]] || fairdice report "$part"
      done
      python "$scripts/study_tables.py" . ${PUBLISHED:+"$PUBLISHED"} | tee tables.md
      ;;
  esac
}

mkdir -p "$out/data"
if [[ ${#parts[@]} -gt 0 ]]; then
  cd "$out"
  for part in "${parts[@]}"; do run "$part"; done
  exit
fi
began=$SECONDS
(cd "$out" && run data)
# Two parts run side by side, each on half of the cores where taskset can arrange that.
lane() { # NUMBER
  local pin=() failed=0 part
  if [[ $lanes -gt 1 ]] && command -v taskset >/dev/null; then
    pin=(taskset -c "$(python -c "import os; c = sorted(os.sched_getaffinity(0)); print(*c[$1::$lanes] or c, sep=',')")")
  fi
  for part in "${STUDY[@]}"; do
    mkdir "$claims/$part" 2>/dev/null || continue
    ${pin[@]+"${pin[@]}"} bash "$0" "$size" "$out" "$part" -- ${given[@]+"${given[@]}"} || failed=1
  done
  return $failed
}
claims=$(mktemp -d) jobs=() status=0
trap 'rm -rf "$claims"' EXIT
set -m # so that each lane is a process group, which an interrupt ends whole
trap 'for job in "${jobs[@]}"; do kill -- "-$job" 2>/dev/null || true; done; exit 130' INT TERM
for number in $(seq 0 $((lanes - 1))); do
  lane "$number" &
  jobs+=($!)
done
for job in "${jobs[@]}"; do wait "$job" || status=1; done
(cd "$out" && run report)
echo "The study took $(((SECONDS - began) / 60)) minutes." >&2
[[ $status == 0 ]] || echo "Some part failed: see the errors above. The same command tries it again." >&2
exit $status
