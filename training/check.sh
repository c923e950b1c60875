#!/usr/bin/env bash
# Lints and type-checks all the Python, and tests the training package, in $VEIL_VENV or else training/.venv.
set -euo pipefail

venv=${VEIL_VENV:-$(dirname "$0")/.venv}
[ -x "$venv/bin/python" ] || python3 -m venv "$venv"
venv=$(cd "$venv" && pwd)
cd "$(dirname "$0")"

"$venv/bin/python" -m pip install --quiet --disable-pip-version-check --editable '.[dev]'

for folder in . ../bench/peers/python; do
  (cd "$folder" && "$venv/bin/ruff" check . && "$venv/bin/ruff" format --check . && "$venv/bin/mypy")
done
tables=(--config pyproject.toml ../examples/tables ../test/release ../test/clients)
"$venv/bin/ruff" check "${tables[@]}"
"$venv/bin/ruff" format --check "${tables[@]}"
"$venv/bin/mypy" --ignore-missing-imports ../test/clients
"$venv/bin/pytest" --quiet
