#!/usr/bin/env bash
# When the programs load libfabric, and what they do without it.
# shellcheck disable=SC2317 # check calls the cases.
# shellcheck source=tests/programs/cases.sh
source tests/programs/cases.sh

only_an_address_that_may_need_it_loads_it() {
  LD_DEBUG=files "$examples/echo_client" "shm://nobody-$$" &>"$scratch/shm" || true
  LD_DEBUG=files "$examples/echo_client" 'ofi+nonesuch://127.0.0.1:1' &>"$scratch/ofi" || true
  [[ $(grep -c 'file=libfabric' "$scratch/shm") == 0 ]]
  grep -q 'file=libfabric' "$scratch/ofi"
}

a_plain_client_reaches_its_tcp_listener() {
  start_server "$examples/echo_server" ofi+tcp://127.0.0.1:0
  expect 0 'transport tcp' "$examples/echo_client" "${address#*//}" --count 10
}

a_library_that_cannot_be_loaded_is_named() {
  touch "$scratch/libfabric.so.1"
  export LD_LIBRARY_PATH=$scratch
  start_server "$examples/echo_server" 127.0.0.1:0
  expect 0 'transport shm' "$examples/echo_client" "$address" --count 10
  expect 1 'add_libfabric*install libfabric' "$examples/echo_client" "ofi+tcp://$address"
}

perf_measures_each_operation() { # SCHEME
  start_server bazel-bin/bench/cordma-perf --server "$1://127.0.0.1:0"
  local operation
  for operation in send write read atomics channel; do
    expect 0 "transport $1" bazel-bin/bench/cordma-perf "$address" --op "$operation" --time 10ms
  done
}

check only_an_address_that_may_need_it_loads_it
check a_plain_client_reaches_its_tcp_listener
check a_library_that_cannot_be_loaded_is_named
check perf_measures_each_operation tcp
check perf_measures_each_operation ofi+tcp
finish
