# shellcheck shell=bash disable=SC2154 # consumers.sh sets work.
# A view of this system's headers from which a case takes packages away, and compilers that see it.
system=$work/system

declare -A header_of=(
  [libibverbs-dev]=infiniband [librdmacm-dev]=rdma/rdma_cma.h [liburing-dev]=liburing.h
  [libnuma-dev]=numaif.h [libboost1.81-dev]=boost [libfabric-dev]=rdma/fabric.h
  [doctest-dev]=doctest [libcli11-dev]=CLI [nlohmann-json3-dev]=nlohmann [libpcap-dev]='pcap*'
  [libssl-dev]=openssl
)
export required_libraries='libibverbs-dev librdmacm-dev liburing-dev libnuma-dev'
# Only cordma's own programs and tests need these.
not_for_consumers=(doctest-dev libcli11-dev nlohmann-json3-dev libpcap-dev libssl-dev)

write_compilers() {
  mkdir -p "$system/bin" "$system/poison"
  local name
  for name in gcc g++; do
    printf '#!/bin/sh\nexec %s -isysroot %s -L%s "$@"\n' \
      "$(command -v "$name")" "$system" "$system/poison" >"$system/bin/$name"
    chmod +x "$system/bin/$name"
  done
  for name in fabric pcap ssl; do
    echo "a consumer must not link this" >"$system/poison/lib$name.so"
  done
}

# Leaves all that a consumer may need, but for these packages.
system_without() { # PACKAGE...
  local include=$system/usr/include package
  rm -rf "$include"
  mkdir -p "$include"
  ln -s /usr/include/* "$include"
  rm "$include/rdma" # Several packages share it.
  cp -rs /usr/include/rdma "$include"
  for package in "${not_for_consumers[@]}" "$@"; do
    # shellcheck disable=SC2086 # It may be a pattern.
    rm "$include"/${header_of[$package]}
  done
}

system_with_old_boost() {
  system_without libboost1.81-dev
  mkdir "$system/usr/include/boost"
  echo '#define BOOST_VERSION 108000' >"$system/usr/include/boost/version.hpp"
}
