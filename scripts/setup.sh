#!/usr/bin/env bash
# Makes .venv with the pinned packages and this checkout. It does nothing if that is already up to date.
# PYTHON names the interpreter, FAIRDICE_VENV another folder, and FAIRDICE_ACCELERATOR cpu, cuda or tpu.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=${FAIRDICE_VENV:-$root/.venv}

accelerator=cpu
if nvidia-smi -L 2>/dev/null | grep '^GPU' >/dev/null; then accelerator=cuda; fi
# A cluster's login node has no GPU, but its workers run this same environment.
if sinfo --noheader --format %G 2>/dev/null | grep gpu >/dev/null; then accelerator=cuda; fi
accelerator=${FAIRDICE_ACCELERATOR:-$accelerator}
case $accelerator in
  cpu | cuda | tpu) ;;
  *) echo "FAIRDICE_ACCELERATOR must be cpu, cuda or tpu, not $accelerator." >&2; exit 2 ;;
esac
wanted="$root $accelerator $(cat "$root/requirements.txt" "$root/pyproject.toml" | cksum)"
if [ "$(cat "$venv/.installed" 2>/dev/null)" = "$wanted" ]; then exit 0; fi

if ! "$venv/bin/python" -m pip --version >/dev/null 2>&1; then
  python=
  for candidate in ${PYTHON:-python3 python3.13 python3.12 python3.11 python}; do
    if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then python=$candidate; break; fi
  done
  if [ -z "$python" ]; then echo "fairdice needs Python 3.11 or later. Install it, or name it in PYTHON." >&2; exit 2; fi
  "$python" -m venv "$venv" || { echo "Cannot make $venv. On Debian and Ubuntu, install python3-venv." >&2; exit 2; }
fi

echo "Installing into $venv for $accelerator. This takes a few minutes, once." >&2
packages=(-r "$root/requirements.txt")
if [ "$accelerator" = cuda ]; then packages+=("jax[cuda12]"); fi
if [ "$accelerator" = tpu ]; then packages+=("jax[tpu]"); fi
"$venv/bin/python" -m pip install --quiet --no-compile "${packages[@]}"
"$venv/bin/python" -m pip install --quiet --no-deps --no-build-isolation --editable "$root"
# On every core, unlike pip. Where Python may not write bytecode, each command would otherwise compile JAX's anew.
"$venv/bin/python" -m compileall -qq -j 0 -x '/tests?/' "$venv/lib" "$root/fairdice" || true
echo "$wanted" > "$venv/.installed"
