#!/usr/bin/env bash
# The NVMe example against the guest kernel's own target, which serves a file.
# shellcheck disable=SC2317 # check calls the cases.
# shellcheck source=tests/programs/cases.sh
source tests/programs/cases.sh
modules=${CORDMA_GUEST_MODULES:?it configures a kernel target, so run it in the guest}
name=nqn.2026-01.test.cordma:disk
target=rdma://192.0.2.2:4420
disk=/dev/shm/nvme_disk

start_target() {
  modprobe -d "$modules" nvmet_rdma
  mountpoint -q /sys/kernel/config || mount -t configfs configfs /sys/kernel/config
  head -c 1M /dev/urandom >"$disk"
  cd /sys/kernel/config/nvmet || return
  mkdir "subsystems/$name" "subsystems/$name/namespaces/1" ports/1
  echo 1 >"subsystems/$name/attr_allow_any_host"
  echo -n "$disk" >"subsystems/$name/namespaces/1/device_path"
  echo 1 >"subsystems/$name/namespaces/1/buffered_io"
  echo 1 >"subsystems/$name/namespaces/1/enable"
  echo ipv4 >ports/1/addr_adrfam
  echo rdma >ports/1/addr_trtype
  echo 192.0.2.2 >ports/1/addr_traddr
  echo 4420 >ports/1/addr_trsvcid
  ln -s "$PWD/subsystems/$name" ports/1/subsystems/
}

# gzip ends with the same CRC-32, and then the size.
checksum_of_blocks() { # COUNT
  head -c $(($1 * 4096)) "$disk" | gzip -1 | tail -c 8 | od -An -N4 -tx4 --endian=little
}

reads_what_the_file_holds() {
  expect 0 "Linux*256 blocks of 4096 bytes*read 37 blocks, CRC-32$(checksum_of_blocks 37);" \
    "$examples/nvme_read" "$target" "$name" --blocks 37 --reactor asio
}

writes_and_reads_back() {
  local before output invalidated=0
  [[ $CORDMA_GUEST_DRIVER != rxe ]] || invalidated=33 # the connect, and 16 commands each way
  before=$(checksum_of_blocks 256)
  output=$(timeout 60 "$examples/nvme_read" "$target" "$name" --write)
  expect 0 "read back 256 blocks, CRC-32$(checksum_of_blocks 256); * invalidated $invalidated " \
    echo "$output"
  [[ $(checksum_of_blocks 256) != "$before" ]]
}

check start_target
check reads_what_the_file_holds
check writes_and_reads_back
check expect 1 'refused to connect to that subsystem' "$examples/nvme_read" "$target" nqn.other
check expect 1 'no such namespace' "$examples/nvme_read" "$target" "$name" --namespace 2
check expect 1 '--blocks must be' "$examples/nvme_read" "$target" "$name" --blocks 257
check rm "/sys/kernel/config/nvmet/ports/1/subsystems/$name" "$disk"
finish
