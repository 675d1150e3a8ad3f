// The sends and receives as a user would write them, with the default options.
#pragma once

#include <string>

#include <cordma/cordma.hpp>

#include "tests/cost/far_end.hpp"
#include "tests/cost/meter.hpp"
#include "tests/cost/workloads.hpp"
#include "tests/stand_in/stand_in.hpp"

namespace cost {

using namespace cordma;
using namespace std::chrono_literals;

// GCC 12 rejects `(co_await x).value()` in a template.
[[gnu::always_inline]] inline void check(const result<>& outcome) { outcome.value(); }

// A channel has no flush.
template <option Extra, class Coroutine = task<>, class Peer>
Coroutine send(reactor& loop, Peer& peer, const far_end& far, meter& counter) {
  message_bytes message = message_with(0);
  const std::span<const std::byte> bytes(message.data(), opaque_message_size());
  std::uint64_t sent = 0;
  for (const std::size_t count : run_lengths) {
    for (const std::uint64_t last = sent + count; sent != last;) {
      stamp(message.data(), ++sent);
      if constexpr (Extra == option::timeout) {
        check(co_await peer.send(bytes).timeout(1min));
      } else if constexpr (Extra == option::immediate) {
        check(co_await peer.send(bytes).with_immediate(7));
      } else {
        check(co_await peer.send(bytes));
      }
    }
    if constexpr (Extra == option::channel) {
      while (far.finished() != sent) check(co_await loop.schedule());
    } else {
      check(co_await peer.flush());
    }
    counter.end_run(count);
  }
}

template <option Extra, class Coroutine = task<>, class Peer>
Coroutine receive(Peer& peer, meter& counter) {
  std::uint64_t received = 0;
  for (const std::size_t count : run_lengths) {
    for (const std::uint64_t last = received + count; received != last;) {
      if constexpr (Extra == option::timeout) {
        const result<message> next = co_await peer.recv().timeout(1min);
        expect_message(next.value().bytes(), ++received);
      } else {
        const result<message> next = co_await peer.recv();
        expect_message(next.value().bytes(), ++received);
      }
    }
    counter.end_run(count);
  }
}

inline task<> accept(reactor& loop, test::raw_end& server) {
  (co_await loop.readable(server.event_descriptor())).value();
  server.accept();
}

inline task<connection> connect(reactor& loop, context& owner, far_end& far) {
  const std::string address = "rdma://" + far.end().listen(stand_in::ipv4_address).to_string();
  loop.spawn(accept(loop, far.end()));
  co_return (co_await owner.connect(address)).value();
}

}  // namespace cost
