#!/usr/bin/env bash
# The experiments of docs/replication.md and docs/auto.md. The same command resumes them.
#
#   scripts/reproduce.sh small|published DIR [PART ...] [-- FLAGS FOR EVERY SWEEP]
#
# small suits two cores. published needs a GPU, or `-- --executor slurm --partition NAME`.
# POLICIES names the folder of D4MORL's behaviour policies (datasets/pgmorl; see datasets/README.md).
# A file DIR/data/ROBOT-QUALITY.npz that exists is used as it is, so official data can be converted to there.
# shellcheck disable=SC2046,SC2086  # lists of names without spaces are split on purpose
set -euo pipefail
usage="usage: $0 small|published DIR [PART ...] [-- FLAGS]"
size=${1:?$usage} out=${2:?$usage} parts=()
shift 2
while [[ $# -gt 0 && $1 != -- ]]; do parts+=("$1") && shift; done
flags=("${@:2}")
scripts=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
policies=${POLICIES:-datasets/pgmorl}
[[ $policies == /* ]] || policies=$PWD/$policies
ALL=(auto-expert auto-amateur cloning beta broadcast alpha fronts negative rooms people images critics)

robots="Hopper-v2 Hopper-v3 Walker2d-v2 HalfCheetah-v2 Swimmer-v2 Ant-v2"
betas="1e-5 1e-4 1e-3 0.01 0.1 1 10"
of() { for robot in $robots; do for quality in "$@"; do echo "data/$robot-$quality.npz"; done; done; }
case $size in
  small)
    episodes=1000 seeds="0 1 2" few=0 recipe="" scored=20 auto_scored=50 lanes=2 flags+=(--group_size 1)
    one=data/HalfCheetah-v2-expert.npz
    some="$one data/Hopper-v2-amateur.npz data/Walker2d-v2-expert.npz data/Hopper-v3-amateur.npz"
    penalised="--dataset $one --beta 1e-3 0.1 10" conservative="$one data/Hopper-v2-amateur.npz"
    ;;
  published)
    episodes=50000 seeds=$(seq 0 9) few=$seeds recipe="--config published" scored=100 auto_scored=100 lanes=1
    one=$(of expert amateur) some=$one conservative=$one penalised="--dataset $one --beta $betas"
    ;;
  *) echo "$usage" >&2 && exit 2 ;;
esac
for part in "${parts[@]}"; do
  [[ " data ${ALL[*]} report " == *" $part "* ]] || { echo "The parts are: data ${ALL[*]} report" >&2 && exit 2; }
done

collect() { # NAME FLAGS
  [[ -f data/$1.npz ]] || fairdice collect --out "data/$1.npz" "${@:2}"
}
sweep() { fairdice sweep "$@" --out "$part" "${flags[@]}"; }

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
      collect Minecart --env_name MO-Minecart-RGB --quality skewed --episodes 500
      ;;
    auto-*) sweep --dataset $(of "${part#auto-}") --beta auto --seed $seeds --eval_episodes $auto_scored ;;
    cloning) sweep $recipe --dataset $(of expert amateur) --learner bc --seed $seeds --eval_episodes $scored ;;
    beta)
      local more="--holdout 0.2 --eval_episodes $scored ${recipe:+$recipe --seed $few --loss_kind fixed-fairdice}"
      sweep --dataset $some --beta $betas $more ${recipe:+--lambda 0}
      sweep $penalised --lambda 1e-4 0.1 $more
      sweep --dataset data/GroupFair-amateur.npz --beta $betas --holdout 0.2 --seed $few
      ;;
    broadcast) sweep $recipe --dataset $one --loss_kind wrong-broadcast --beta 1e-3 10 --seed $few --eval_episodes $scored ;;
    alpha) sweep --dataset data/MOMDP.npz --learner fairdice-tabular --beta 0.01 --gamma 0.95 --alpha 0 0.5 1 2 4 8 ;;
    fronts)
      local both="--dataset $one --drop_preferences none 0.4,0.6 --seed $few --eval_episodes 10"
      for learner in bc-p morvs-p modt-p; do
        sweep $both --learner $learner ${recipe:+--config published-$learner}
      done
      sweep $both $recipe --learner fairdice optidice --beta 0.1
      sweep $both --beta auto
      ;;
    negative)
      sweep --dataset data/GroupFair-negative.npz --normalize_reward False --u_nonlinearity piecewise --beta 10 auto --seed $few
      ;;
    rooms)
      sweep --dataset data/FourRooms.npz --learner fairdice-auto bc --seed $seeds
      sweep --dataset data/FourRooms.npz --learner fairdice optidice --beta 0.1 --seed $few
      sweep --dataset data/FourRooms.npz data/MOMDP.npz --learner fair-iql fair-cql --alpha 0 1 --seed $few
      ;;
    people)
      sweep --dataset data/GroupFair-amateur.npz --beta auto --criterion mean episode --seed $seeds
      sweep --dataset data/GroupFair-expert.npz --beta auto --seed $seeds
      ;;
    images)
      sweep --dataset data/Minecart.npz --beta auto --seed $seeds --eval_episodes 400
      sweep --dataset data/Minecart.npz --config minecart --learner bc fairdice --seed $few --eval_episodes 400
      ;;
    critics)
      sweep --dataset $(of expert amateur) --learner optidice fair-iql --seed $few --eval_episodes $scored
      sweep --dataset $conservative --learner fair-cql --seed $few --eval_episodes $scored
      ;;
    report)
      for part in "${ALL[@]}"; do
        [[ ! -d $part ]] || fairdice report "$part"
      done
      python "$scripts/study_tables.py" . | tee tables.md
      ;;
  esac
}

mkdir -p "$out/data"
cd "$out"
if [[ ${#parts[@]} -gt 0 ]]; then
  for part in "${parts[@]}"; do run "$part"; done
  exit
fi
run data
cd - >/dev/null
printf '%s\n' "${ALL[@]}" | POLICIES=$policies xargs -P $lanes -I PART bash "$0" "$size" "$out" PART -- "${@:2}"
cd "$out"
run report
