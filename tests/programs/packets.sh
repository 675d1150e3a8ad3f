#!/usr/bin/env bash
# packet_capture, over a veth pair in a network namespace of this script's own; and packet_rate.
# shellcheck disable=SC2317 # check calls the cases.
[[ ${1:-} == inside ]] || exec unshare --user --map-root-user --net "$0" inside
# shellcheck source=tests/programs/cases.sh
source tests/programs/cases.sh
PATH=$PATH:/usr/sbin:/sbin
capture=("$examples/packet_capture" near --ip 192.0.2.2 --port 5000)

ip link add name far mtu 9000 type veth peer name near mtu 9000 &&
  ip address add 192.0.2.1/24 dev far && ip link set dev far up && ip link set dev near up || exit

# Sends numbers of 8,000 digits, each as one datagram.
send() { # PORT FIRST LAST
  seq -f %08000.0f "$2" "$3" | tr -d '\n' |
    dd bs=8000 iflag=fullblock status=none >"/dev/udp/192.0.2.2/$1"
}

writes_the_frames_of_its_port() { # REACTOR
  start_server "${capture[@]}" --count 3 --write "$scratch/file" --reactor "$1"
  send 5001 7 7
  send 5000 1 5
  [[ $(cat <&3) == '3 frames written, 0 dropped, 0 truncated, 0 malformed' ]]
  wait "$server"
  # The file's header, and then each frame behind one of its own.
  local record=$((16 + 42 + 8000)) number
  [[ $(od -An -tx4 -N4 "$scratch/file") == ' a1b23c4d' ]]
  (($(stat -c %s "$scratch/file") == 24 + 3 * record))
  for number in 1 2 3; do
    cmp -n 8000 -i "$((24 + number * record - 8000)):0" "$scratch/file" <(printf %08000d "$number")
  done
}
check writes_the_frames_of_its_port uring
check writes_the_frames_of_its_port asio

wait_for_frames() { # COUNT
  until (($(stat -c %s "$scratch/file") >= 24 + $1 * 8058)); do
    kill -0 "$server"
    sleep 0.01
  done
}

reports_drops_after_a_signal() {
  start_server "${capture[@]}" --ring 14 --write "$scratch/file"
  send 5000 1 1
  wait_for_frames 1
  kill -STOP "$server"
  until [[ $(<"/proc/$server/status") == *stopped* ]]; do sleep 0.01; done
  send 5000 2 100
  kill -CONT "$server"
  wait_for_frames 14
  kill -TERM "$server"
  local written dropped
  read -r written _ _ dropped _ <&3
  wait "$server"
  ((dropped >= 85 && written + dropped <= 100))
}
check reports_drops_after_a_signal

reports_counts_when_its_interface_goes() {
  ip link add name gone type veth peer name other && ip link set dev gone up
  start_server "$examples/packet_capture" gone --port 5000 --write /dev/null 2>"$scratch/errors"
  ip link delete gone
  [[ $(cat <&3) == '0 frames written, 0 dropped, 0 truncated, 0 malformed' ]]
  ! wait "$server" && grep -q 'gone was removed' "$scratch/errors"
}
check reports_counts_when_its_interface_goes

check expect 1 'CAP_NET_RAW' setpriv --bounding-set -net_raw "${capture[@]}" --write /dev/null
check expect 1 'No space left' "${capture[@]}" --write /dev/full
check expect 1 '/nowhere/file' "${capture[@]}" --write /nowhere/file
check expect 1 '--write is required' "${capture[@]}"
check expect 1 'at most 65535' "$examples/packet_capture" near --port 65536 --write /dev/null
check expect 1 'no such interface' "$examples/packet_capture" nowhere --write /dev/null

core=$(awk '/^Cpus_allowed_list/ {print $2 + 0}' /proc/self/status)
for way in port recvmmsg; do
  check expect 0 'ns for each datagram' bazel-bin/bench/packet_rate "$way" \
    --receiver-core "$core" --sender-core "$core"
done
finish
