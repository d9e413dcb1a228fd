#!/usr/bin/env bash
# Builds a wheel with the dev profile, installs it in the virtual environment $1, and tests it there.
# That environment needs requirements-test.txt.
set -euo pipefail
. "$1/bin/activate"
cd "$(dirname "$0")/.."
root=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

maturin build -q --locked --profile dev --manifest-path python/Cargo.toml --out "$scratch"
CALLPIPE_WHEEL=$(echo "$scratch"/*.whl)
export CALLPIPE_WHEEL CALLPIPE_CACHE=$scratch/cache PYTHONDONTWRITEBYTECODE=1
pip install -q --force-reinstall --no-deps "$CALLPIPE_WHEEL"

# From here, `callpipe` can mean only what was installed.
cd "$scratch"
python -m mypy.stubtest --mypy-config-file "$root/python/pyproject.toml" callpipe._native
pytest -q "$root/python/tests"
