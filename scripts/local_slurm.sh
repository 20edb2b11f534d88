#!/usr/bin/env bash
# Runs a command beside a private single-node Slurm, with one partition named `local`:
#   scripts/local_slurm.sh scripts/test.sh -k slurm
# It needs root and Debian's slurm-wlm and iproute2. Everything runs in a network namespace that has only loopback,
# which is why the daemons can do without authentication.
set -euo pipefail
if [ $# -eq 0 ]; then echo "usage: $0 COMMAND..." >&2; exit 2; fi
for tool in slurmctld slurmd sbatch ip unshare; do
  command -v "$tool" >/dev/null || { echo "$tool is missing: apt-get install slurm-wlm iproute2" >&2; exit 2; }
done
if [ -z "${FAIRDICE_TEST_SLURM:-}" ]; then FAIRDICE_TEST_SLURM=1 exec unshare --net bash "$0" "$@"; fi
ip link set lo up
# Slurm resolves names only if the machine has an address other than 127.0.0.1.
ip address add 127.0.0.2/8 dev lo

state=$(mktemp -d)
export SLURM_CONF=$state/slurm.conf
cat > "$SLURM_CONF" <<CONF
ClusterName=fairdice
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
StateSaveLocation=$state
SlurmdSpoolDir=$state/spool
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
NodeName=$(hostname -s) NodeAddr=127.0.0.1 CPUs=$(nproc) RealMemory=4000
PartitionName=local Nodes=ALL Default=YES State=UP
CONF

daemons=()
stop() { scancel --me 2>/dev/null || true; kill "${daemons[@]}" 2>/dev/null || true; wait; rm -rf "$state"; }
trap stop EXIT
for daemon in slurmctld slurmd; do "$daemon" -D >"$state/$daemon.log" 2>&1 & daemons+=($!); done
for _ in $(seq 30); do
  if [ "$(sinfo -h -o %t 2>/dev/null)" = idle ]; then "$@"; exit; fi
  sleep 1
done
echo "Slurm did not start:" >&2; tail "$state"/*.log >&2; exit 1
