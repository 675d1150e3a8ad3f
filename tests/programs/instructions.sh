#!/usr/bin/env bash
# Instructions per operation on the stand-in device, against a hand-tuned verbs loop. Neither the
# device's are counted, nor the far end's, nor set-up.
# shellcheck disable=SC2317 # check calls the cases.
# shellcheck source=tests/programs/cases.sh
source tests/programs/cases.sh

allowance_for_an_option=60

# The program has callgrind write a file for each of three runs, and the first is a warm-up.
per_operation() { # VERSION WORKLOAD
  local counts=$scratch/$1
  timeout 120 valgrind --quiet --tool=callgrind --toggle-collect='*::uncounted_*' \
    --collect-atstart=yes --callgrind-out-file="$counts" \
    bazel-bin/tests/cost/instructions "$1" "$2" >&2 || return
  if grep -E 'stand_in::|far_end::catch_up' "$counts".{2,3} >&2; then
    echo "these were counted, but are the device's or the far end's" >&2
    return 1
  fi
  awk '/^desc: Trigger: .* operations$/ {operations = $(NF - 1) - operations}
    $1 == "totals:" {instructions = $2 - instructions}
    END {
      if (operations <= 0 || instructions <= 0) exit 1
      printf "%.0f\n", instructions / operations
    }' "$counts".{2,3}
}

cordma_is_within_the_allowance() { # WORKLOAD ALLOWANCE OPTION...
  local baseline cordma option with_option
  baseline=$(per_operation baseline "$1")
  cordma=$(per_operation cordma "$1")
  echo "instructions $1: baseline $baseline, cordma $cordma, above $((cordma - baseline))" >&4
  if ((cordma - baseline > $2)); then
    echo "that is more than $2 above the baseline"
    return 1
  fi
  for option in "${@:3}"; do
    with_option=$(per_operation "$option" "$1")
    echo "instructions $1: $((with_option - cordma)) more for the option $option" >&4
    ((with_option - cordma <= allowance_for_an_option)) || return
  done
}

style_is_within() { # STYLE WORKLOAD MOST
  local count
  count=$(per_operation "$1" "$2")
  echo "instructions $2: $count in the style $1" >&4
  ((count <= $3))
}

exec 4>&1 # check shows a case's own output only if it fails.
# These limits hold what has been reached; docs/performance.md has the targets.
check cordma_is_within_the_allowance send 142 timeout immediate
check cordma_is_within_the_allowance receive 150 timeout
check cordma_is_within_the_allowance batch 122
check cordma_is_within_the_allowance write 344 timeout
check style_is_within awaitable send 330
check style_is_within awaitable receive 312
check style_is_within channel send 144
check style_is_within channel receive 173
finish
