#!/usr/bin/env bash
# Runs the native evaluator's C++ tests under AddressSanitizer with UndefinedBehaviorSanitizer, and under
# ThreadSanitizer. Usage: test/native/sanitize.sh [FUZZED_INPUTS [SEED]]
set -euo pipefail

tests=$(cd "$(dirname "$0")" && pwd)
sources=$tests/../../engine/evaluators/native/src
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# As one unit, the standard headers are compiled once.
printf '#include "%s"\n' "$sources"/*.cpp "$sources"/kernels/*.cpp "$tests"/*.cpp >"$work/all.cpp"

check() {
  local sanitizers=$1
  shift
  ${CXX:-c++} -std=c++20 -O1 -g1 -pthread -Wall -Wextra -Wshadow -Wconversion -Wno-psabi -Werror -iquote "$sources" \
    -DVEIL_SANITIZED -D_GLIBCXX_ASSERTIONS -fsanitize="$sanitizers" -fno-sanitize-recover=all \
    "$work/all.cpp" -o "$work/$sanitizers"
  "$work/$sanitizers" "$@" | sed "s/^/$sanitizers: /"
}

check thread &
threads=$!
check address,undefined "${1:-20000}" "${2:-1}" &
addresses=$!
status=0
wait "$threads" || status=1
wait "$addresses" || status=1
exit "$status"
