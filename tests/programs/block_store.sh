#!/usr/bin/env bash
# The block store example, run on CORDMA_TEST_ADDRESS.
# shellcheck disable=SC2317 # check calls the cases.
# shellcheck source=tests/programs/cases.sh
source tests/programs/cases.sh
store=$examples/block_store

start_store() { # BLOCKS
  truncate -s $(($1 * 65536)) "$scratch/store"
  start_server "$store" serve "${CORDMA_TEST_ADDRESS:?}" "$scratch/store"
}

blocks_come_back_as_they_were_put() {
  start_store 100
  head -c 5000000 /dev/urandom >"$scratch/data"
  expect 0 'copied 77 blocks' "$store" put "$address" "$scratch/data"
  expect 0 'copied 80 blocks' "$store" get "$address" "$scratch/copy" --blocks 80
  truncate -s $((80 * 65536)) "$scratch/data"
  cmp "$scratch/data" "$scratch/copy"
  cmp -n $((80 * 65536)) "$scratch/data" "$scratch/store"
  expect 1 'the store has only 100 blocks' "$store" get "$address" "$scratch/more" --blocks 101
  expect 1 'File exists' "$store" get "$address" "$scratch/copy"
}

a_deadline_passes_while_the_server_stands_still() {
  start_store 1
  kill -STOP "$server"
  expect 1 'timed out' "$store" get "$address" "$scratch/late" --timeout-ms 200
  kill -CONT "$server"
  expect 0 'copied 1 blocks' "$store" get "$address" "$scratch/copy"
}

# The store is sparse, and takes much longer to read than the signal to come.
a_sigterm_under_load_drains_the_server() {
  start_store 1000000
  "$store" get "$address" "$scratch/copy" --blocks 1000000 2>"$scratch/error" &
  local client=$! status=0
  until [[ -s $scratch/copy ]]; do kill -0 "$client"; done
  kill -TERM "$server"
  wait "$server"
  [[ $(cat <&3) == drained ]]
  wait "$client" || status=$?
  cat "$scratch/error"
  [[ $status == 1 && $(<"$scratch/error") != *'stopped answering'* ]]
}

it_is_short() { (($(wc -l <examples/block_store.cpp) < 200)); }

check blocks_come_back_as_they_were_put
check a_deadline_passes_while_the_server_stands_still
check a_sigterm_under_load_drains_the_server
check it_is_short
finish
