# shellcheck shell=bash
# A few helpers for tests of whole programs. A case is a function that stops at its first failure.
set -uo pipefail
export examples=$PWD/bazel-bin/examples
passed=0
failed=0

check() { # FUNCTION ARGS...
  local output scratch
  scratch=$(mktemp -d)
  # Not inside a condition, where bash would ignore `set -e`.
  output=$(
    exec 2>&1
    set -e
    trap 'jobs -p | xargs -r kill -KILL 2>/dev/null || true' EXIT
    "$@"
  )
  # shellcheck disable=SC2181
  if (($? == 0)); then
    ((++passed))
  else
    ((++failed))
    printf 'FAILED: %s\n%s\n' "$*" "$output"
  fi
  rm -rf "$scratch"
}

finish() {
  echo "cases: $passed passed, $failed failed"
  ((failed == 0))
}

expect() { # STATUS PATTERN COMMAND...
  local status=0 output
  output=$(timeout "${patience:-60}" "${@:3}" 2>&1) || status=$?
  # shellcheck disable=SC2053 # It is a pattern.
  [[ $status == "$1" && $output == *$2* ]] && return
  printf '%s\nwanted status %s and "%s", got status %s and:\n%s\n' "${*:3}" "$1" "$2" "$status" \
    "$output"
  return 1
}

# Starts a server, and sets `server` to its id and `address` to the last word of its first line.
# The rest of its output is on descriptor 3.
start_server() {
  mkfifo "$scratch/server"
  "$@" >"$scratch/server" &
  export server=$!
  exec 3<"$scratch/server"
  next_address
}

next_address() {
  local line
  read -r -t 60 line <&3
  export address=${line##* }
}
