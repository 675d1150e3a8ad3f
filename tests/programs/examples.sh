#!/usr/bin/env bash
# The examples, run on CORDMA_TEST_ADDRESS.
# shellcheck disable=SC2317 # check calls the cases.
# shellcheck source=tests/programs/cases.sh
source tests/programs/cases.sh
listen_on=${CORDMA_TEST_ADDRESS:?}
transport=${listen_on%%:*}

echo_serves_clients_at_once_and_ends_cleanly() { # REACTOR SIGNAL
  start_server "$examples/echo_server" "$listen_on" --reactor "$1"
  local reactor clients=()
  for reactor in uring asio; do
    expect 0 "transport $transport*verified 200 messages of 8192 bytes*p50*p99" \
      "$examples/echo_client" "$address" --reactor "$reactor" --count 200 --size 8192 \
      --source "${CORDMA_TEST_SOURCE:-}" &
    clients+=($!)
  done
  wait "${clients[0]}"
  wait "${clients[1]}"
  expect 0 'verified 3 messages of 0 bytes' "$examples/echo_client" "$address" --count 3 --size 0
  expect 1 'message too large' "$examples/echo_client" "$address" --size 8193

  # The signal comes while a client is connected.
  mkfifo "$scratch/client"
  "$examples/echo_client" "$address" --count 100000000 &>"$scratch/client" &
  local client=$! status=0
  exec 4<"$scratch/client"
  read -r -t 60 <&4
  kill "-$2" "$server"
  wait "$server"
  wait "$client" || status=$?
  [[ $status == 1 && $(cat <&4) == *'the peer closed the connection'* ]]
  expect 1 'connection refused' "$examples/echo_client" "$address"
}

echo_takes_larger_messages_when_told_to() {
  start_server "$examples/echo_server" "$listen_on" --max-size 100000
  expect 0 'verified 5 messages' "$examples/echo_client" "$address" --count 5 --size 100000
  expect 1 'address in use' "$examples/echo_server" "$address"
}

asio_echo_serves_cordma_and_tcp() {
  start_server "$examples/asio_echo_server" "$listen_on" --tcp-port 0
  local port=${address##*:} reply
  next_address
  exec 4<>"/dev/tcp/127.0.0.1/$port"
  expect 0 'verified 100 messages' "$examples/echo_client" "$address" --count 100
  echo 'over TCP' >&4
  read -r -t 60 reply <&4
  [[ $reply == 'over TCP' ]]
  kill "$server"
  wait "$server"
}

ping_talks_to_itself() {
  start_server "$examples/ping" --server "$listen_on"
  expect 0 'verified 20 pings of 5000 bytes' "$examples/ping" "$address" --count 20 --size 5000
  wait "$server"
  [[ $(cat <&3) == 'served 20 pings' ]]
}

check echo_serves_clients_at_once_and_ends_cleanly uring INT
check echo_serves_clients_at_once_and_ends_cleanly asio TERM
check echo_takes_larger_messages_when_told_to
check asio_echo_serves_cordma_and_tcp
check ping_talks_to_itself
check expect 0 'verified 1000 messages' examples/demo "$transport://0.0.0.0:0"
finish
