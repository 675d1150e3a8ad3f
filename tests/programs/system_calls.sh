#!/usr/bin/env bash
# Usage: tests/programs/system_calls.sh [ADDRESS]
# The system calls of a round trip in which both sides sleep: on the stand-in device, or with the
# real libraries, given an address to listen on.
# shellcheck disable=SC2317 # check calls the cases.
# shellcheck source=tests/programs/cases.sh
source tests/programs/cases.sh

rounds=200
allowance=3

# Prints the calls per round of each thread, and fails unless there are two, within the allowance.
# Left out are pread64, with which a side waits for the other to sleep, and the device's doorbell.
# shellcheck disable=SC2016 # It is awk.
tally='
  /^prctl\(PR_SET_NAME, "counted"/ {counting = 1; total = 0; delete calls; next}
  /^prctl\(PR_SET_NAME, "done"/ {
    counting = 0
    ++sides
    printf "system calls a sleeping round trip, side %d: %.2f", sides, total / rounds
    for (name in calls) printf ", %s %.2f", name, calls[name] / rounds
    print ""
    if (total > allowance * rounds || calls["io_uring_enter"] < rounds) failed = 1
  }
  counting && $1 != "pread64" && $1 !~ "^(" doorbell ")$" {++total; ++calls[$1]}
  END {exit failed || sides != 2}'

a_sleeping_round_trip_is_within_the_allowance() { # PROGRAM ADDRESS DOORBELL_CALLS
  timeout 120 strace -ff -qq -o "$scratch/trace" "bazel-bin/tests/cost/$1" "$2" "$rounds"
  awk -F'(' -v rounds="$rounds" -v allowance="$allowance" -v doorbell="$3" "$tally" \
    "$scratch"/trace.* >&4
}

exec 4>&1 # check shows a case's own output only if it fails.
if (($#)); then
  # Soft-RoCE rings its doorbells with these two, to post and to arm.
  check a_sleeping_round_trip_is_within_the_allowance ping_pong "$1" 'write|ioctl'
else
  check a_sleeping_round_trip_is_within_the_allowance ping_pong_on_stand_in \
    rdma://198.51.100.1:0 writev
fi
finish
