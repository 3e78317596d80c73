#!/usr/bin/env bash
# ./run_all.sh [PROFILE] [NOTEBOOK...] [-p NAME VALUE]... [--plan]
# Uses the current environment if it has the package. Otherwise it sets up .venv first.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
export CDFSL_ROOT=$root

if found=$(command -v cdfsl) && [[ ! $found -ef $root/.venv/bin/cdfsl || ! -e $root/.venv/pyproject.toml ]]; then
  exec cdfsl run "$@"
fi

# The copy of pyproject.toml marks an installation that finished, and shows when the dependencies have changed.
if ! cmp -s "$root/pyproject.toml" "$root/.venv/pyproject.toml"; then
  python=$(command -v python3 || command -v python) || python=false
  if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
    echo "Error: this needs Python 3.11 or newer as python3. Install it, or use environment.yml." >&2
    exit 1
  fi
  echo "Installing into .venv. PyTorch is large, so this takes some minutes."
  "$python" -m venv "$root/.venv"
  "$root/.venv/bin/python" -m pip install --quiet --editable "$root"
  cp "$root/pyproject.toml" "$root/.venv/pyproject.toml"
fi
exec "$root/.venv/bin/cdfsl" run "$@"
