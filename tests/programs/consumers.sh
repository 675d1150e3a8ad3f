#!/usr/bin/env bash
# Builds and runs a program outside the checkout that depends on cordma, in both of Bazel's modes.
# shellcheck disable=SC2317 # check calls the cases.
# shellcheck source=tests/programs/cases.sh
source tests/programs/cases.sh
bazel=${BAZEL:-bazel}
checkout=$PWD
patience=600

write_consumer() {
  cp "$checkout/.bazelversion" .
  # The sandbox would hide a checkout that is under /tmp.
  echo 'build --cxxopt=-std=c++20 --sandbox_add_mount_pair=/tmp' >.bazelrc
  touch WORKSPACE.bzlmod
  echo "local_repository(name = 'cordma', path = '$checkout')" >WORKSPACE
  cat >MODULE.bazel <<END
bazel_dep(name = "cordma")
local_path_override(module_name = "cordma", path = "$checkout")
END
  echo 'cc_binary(name = "app", srcs = ["app.cpp"],
    deps = ["@cordma//:cordma", "@cordma//:asio", "@cordma//:libfabric"])' >BUILD.bazel
  cat >app.cpp <<'END'
#include <cordma/channel.hpp>
#include <cordma/cordma.hpp>
#include <cordma/device.hpp>
#include <cordma/libfabric.hpp>
#include <cordma/mesh.hpp>
#include <cordma/packet_port.hpp>
#if defined(BOOST_ASIO_VERSION) || defined(BOOST_ASIO_DETAIL_CONFIG_HPP)
#error "a header of //:cordma includes Asio"
#endif
#include <cordma/asio.hpp>
#include <iostream>

cordma::task<> greet(cordma::reactor& reactor) {
  cordma::context context(reactor);
  cordma::add_libfabric(context).value();
  auto peer = co_await context.connect("no port");
  std::cout << cordma::mesh::open(context, "no port").error().message() << peer.error().message() << '\n';
}

int main() {
  auto reactor = cordma::make_reactor();
  reactor->run(greet(*reactor));
}
END
}

consumer_builds_and_runs() { # MODE_FLAG
  cd "$scratch"
  write_consumer
  local status=0
  expect 0 'the port is missing' "$bazel" run "$1" //:app || status=1
  "$bazel" clean --expunge
  return "$status"
}

check consumer_builds_and_runs --enable_bzlmod
check consumer_builds_and_runs --noenable_bzlmod
check expect 0 'completed successfully' "$bazel" build --nobuild --noenable_bzlmod //...
finish
