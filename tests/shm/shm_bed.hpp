#pragma once

#include <unistd.h>

#include <string>

#include "tests/support/bed.hpp"
#include "tests/support/child.hpp"

namespace test {

inline std::string fresh_name() {
  static int count = 0;
  return "test-" + std::to_string(getpid()) + "-" + std::to_string(count++);
}

inline task<> advertise(connection& peer, const exposure& right) {
  const auto bytes = right.region().to_bytes();
  must(co_await peer.send(bytes));
}

inline task<remote_region> next_region(connection& peer) {
  co_return must(remote_region::from_bytes(must(co_await peer.recv()).bytes()));
}

// Exposes a mebibyte of allocated memory and one of its own, and then never runs again.
extern const role frozen_target;

// A bed with one listener under a name of its own.
struct shm_bed : bed {
  explicit shm_bed(reactor& given, context_options options = {}) : bed(given, options) {}

  task<ends> connect_to(listener& target, connection_options options = {}) {
    auto [client, server] =
        co_await when_all(context.connect(target.address(), options), target.accept());
    co_return ends{must(std::move(client)), must(std::move(server))};
  }

  std::string name = fresh_name();
  listener listening = must(context.listen("shm://" + name, {.keepalive = 0ms}));
};

}  // namespace test
