#!/usr/bin/env bash
# What the manual tells a newcomer to type: compile-commands, and check-host as far as it goes
# with no adapter.
# shellcheck disable=SC2317 # check calls the cases.
# shellcheck source=tests/programs/cases.sh
source tests/programs/cases.sh

each_source_has_a_command_that_finds_the_checkouts_headers() {
  local copy="$scratch/a checkout" command header
  mkdir "$copy"
  cd "$(dirname "$(realpath "$0")")/../.." # From Bazel's folder to the checkout.
  cp -r bench coro examples lib tests tools "$copy"
  cd "$copy"
  export CORDMA_CACHE=$scratch/cache
  tools/dev compile-commands
  tools/dev compile-commands # Over what is there.
  diff <(jq -r '.[].file' compile_commands.json) <(find "$PWD" -name '*.cpp' | sort)

  mapfile -t command < <(jq -r '.[] | select(.file | endswith("/echo_server.cpp")).arguments[]' \
    compile_commands.json)
  "${command[@]}" -E -H -o /dev/null 2>"$scratch/headers"
  for header in coro/api/cordma.hpp lib/error/error.hpp examples/program.hpp; do
    # Like clangd, this resolves only the folder.
    [[ $(realpath "$(sed -n "s|^\.* \(.*\)/${header##*/}$|\1|p" "$scratch/headers" |
      grep -v -m1 ^/usr/)") == "$(realpath "${header%/*}")" ]]
  done
}

# In namespaces of its own, with one address and no device.
refuses_on_a_bare_host() { # PATTERN ADDRESS
  expect 1 "$1" unshare --map-root-user --net --mount sh -ec "
    ip link add v0 type veth peer name v1
    ip address add 192.0.2.10/24 dev v0
    [ ! -d /dev/infiniband ] || mount -t tmpfs none /dev/infiniband
    exec tools/host/check $2"
}

benchmark_measures_each_operation() {
  expect 0 'send latency*send stream*write stream*read stream*64 KiB' \
    tools/host/benchmark shm://127.0.0.1:0
  expect 1 'the port is missing' tools/host/benchmark 127.0.0.1
}

check each_source_has_a_command_that_finds_the_checkouts_headers
check expect 1 'takes no arguments' tools/dev compile-commands all
check expect 1 "give the adapter's IPv4 address" tools/dev check-host
check expect 1 'no scheme or port' tools/dev check-host rdma://127.0.0.1:0
check expect 1 'loopback is on no RDMA device' tools/dev check-host 127.0.0.1
check refuses_on_a_bare_host 'no interface of this host has 192.0.2.1;' 192.0.2.1
check refuses_on_a_bare_host 'no RDMA device' 192.0.2.10
check refuses_on_a_bare_host 'no interface of this host has 192.0.2.1;' ofi+efa://192.0.2.1
check benchmark_measures_each_operation
finish
