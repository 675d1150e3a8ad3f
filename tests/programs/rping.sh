#!/usr/bin/env bash
# rdma-core's own rping, with validation on, against ours in both roles.
# shellcheck disable=SC2317 # check calls the cases.
# shellcheck source=tests/programs/cases.sh
source tests/programs/cases.sh

host_of() { sed -E 's|^.*://\[?([^]]*)\]?:[0-9]+$|\1|' <<<"$1"; }

stock_client_pings_our_server() { # ADDRESS REACTOR
  start_server "$examples/ping" --server "$1" --reactor "$2"
  expect 0 'ping data: rdma-ping-49' \
    rping -c -V -v -C 50 -S 1000 -a "$(host_of "$address")" -p "${address##*:}"
  wait "$server"
  [[ $(cat <&3) == 'served 50 pings' ]]
}

our_client_pings_stock_server() { # ADDRESS REACTOR PORT
  rping -s -V -S 1000 -a "$(host_of "$1")" -p "$3" &
  local server=$!
  # rping does not say when it listens, but the kernel does.
  until [[ $(rdma resource show cm_id) == *LISTEN*":$3 "* ]]; do kill -0 "$server"; done
  expect 0 'verified 50 pings of 1000 bytes' \
    "$examples/ping" "${1%:*}:$3" --count 50 --size 1000 --reactor "$2"
  wait "$server"
}

check stock_client_pings_our_server "${CORDMA_TEST_ADDRESS:?}" uring
check stock_client_pings_our_server "${CORDMA_TEST_ADDRESS_V6:?}" asio
check our_client_pings_stock_server "$CORDMA_TEST_ADDRESS" asio 7174
check our_client_pings_stock_server "$CORDMA_TEST_ADDRESS_V6" uring 7175
finish
