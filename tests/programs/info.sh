#!/usr/bin/env bash
# Usage: tests/programs/info.sh native|rdma    cordma-info, with no need of a device or with one.
# shellcheck disable=SC2317 # check calls the cases.
# shellcheck source=tests/programs/cases.sh
source tests/programs/cases.sh
info=$PWD/bazel-bin/tools/cordma-info

expect_json() { # PYTHON_CONDITION ARGS...
  "$info" --json "${@:2}" >"$scratch/json"
  python3 -c "import json, sys; it = json.load(sys.stdin); assert $1, it" <"$scratch/json"
}

names_the_transport_that_a_client_gets() { # TRANSPORT LISTENING_ADDRESS
  start_server "$examples/echo_server" "$2"
  local plain=${address#*://}
  expect 0 "$plain would use $1" "$info" "$plain"
  expect 0 "transport $1" "$examples/echo_client" "$plain" --count 1
}

json_gives_each_way_in_order() {
  expect_json '[(way["transport"], way["usable"]) for way in it["route"]["ways"]] == [
    ("shm", False), ("rdma", False), ("ofi+efa", False), ("tcp", True)
    ] and it["route"]["transport"] == "tcp"' 127.0.0.1:1
  expect_json 'it["route"]["transport"] is None and len(it["route"]["ways"]) == 1' rdma://127.0.0.1:1
}

low_locked_memory() {
  ulimit -l 64
  expect 0 'limit is 64 KiB*ulimit -l unlimited' "$info"
  expect_json '"low_locked_memory" in [each["id"] for each in it["problems"]]'
}

io_uring_refused() {
  expect 0 'Problem: No uring_reactor*io_uring_disabled=0' \
    strace -o /dev/null -e trace=io_uring_setup -e inject=io_uring_setup:error=EPERM "$info"
}

# The guest's devices are hidden from the command alone.
with_empty() { # STATUS PATTERN FOLDERS...
  local folder hiding=
  for folder in "${@:3}"; do hiding+="mount -t tmpfs none $folder && "; done
  expect "$1" "$2" unshare --mount sh -c "$hiding$info"
}

no_permission() {
  cp "$info" "$scratch/info"
  chmod a+rx "$scratch"
  chmod o-rw /dev/infiniband/*
  local status=0
  expect 0 'node GUID*may not open /dev/infiniband/rdma_cm*may not open rxe1*chmod a+rw' \
    setpriv --reuid 65534 --regid 65534 --clear-groups "$scratch/info" || status=1
  chmod a+rw /dev/infiniband/*
  return "$status"
}

port_down_and_without_address() {
  ip link add s0 type veth peer name s1
  rdma link add rxe2 type rxe netdev s0
  local status=0
  expect 0 'Port 1 of rxe2 is not active*ip link set*has no IP address*ip address add' \
    "$info" --device rxe2 || status=1
  rdma link delete rxe2
  ip link delete s0
  return "$status"
}

if [[ $* == native ]]; then
  check expect 0 '--json' "$info" --help
  check expect 1 'the port is missing' "$info" 127.0.0.1
  check expect 1 'no transport for udp://' "$info" udp://127.0.0.1:1
  check expect 1 'none is named "mlx9_9"' "$info" --device mlx9_9
  check expect 0 'No transport reaches*nobody listens' "$info" "shm://cordma-info-test-$$"
  check expect 0 'No transport reaches*tcp' "$info" ofi+nonesuch://127.0.0.1:1
  check names_the_transport_that_a_client_gets shm 127.0.0.1:0
  check names_the_transport_that_a_client_gets tcp tcp://127.0.0.1:0
  check expect 0 'would use ofi+tcp on lo' "$info" ofi+tcp://127.0.0.1:1
  check json_gives_each_way_in_order
  check expect 1 'could not be written' sh -c "$info >/dev/full"
  check low_locked_memory
  check io_uring_refused
else
  check python3 tests/programs/compare_devinfo.py "$info"
  check names_the_transport_that_a_client_gets rdma "$CORDMA_TEST_ADDRESS"
  if [[ -n ${CORDMA_IN_GUEST:-} ]]; then
    check expect 0 'rxe0*192.0.2.1 on v0*raw clock*unsupported*max_qp_wr*No problems found' "$info"
    check expect 0 'would use rdma on rxe1*from 192.0.2.2' "$info" rdma://192.0.2.2:1
    check expect 0 'would use rdma on rxe[01]' "$info" rdma://0.0.0.0:1
    check expect 0 'No transport reaches*rdma link' "$info" rdma://192.0.2.77:1
    check with_empty 0 'libibverbs finds none*--device /dev/infiniband' /dev/infiniband
    check with_empty 0 'no RDMA device*modprobe rdma_rxe*rdma link add' /dev/infiniband /sys/class
    check no_permission
    check port_down_and_without_address
  else
    echo "== the diagnoses of devices are not for this host: they break devices, in the guest"
  fi
fi
finish
