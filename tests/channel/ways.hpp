// The ways in which a message can be sent and received.
#pragma once

#include <vector>

#include "tests/support/channels.hpp"

namespace test {

// What fits one frame at the default options.
inline constexpr std::size_t longest_short = 8188;
// Several windows of parts, and several reads.
inline constexpr std::size_t long_size = 2'500'000;

// A pattern, in registered memory or not.
class outgoing {
 public:
  outgoing(bed& t, bool registered, std::size_t size, std::uint64_t seed)
      : registered_(registered),
        plain_(pattern(registered ? 0 : size, seed)),
        memory_(registered ? t.allocate_pattern(size, seed) : buffer()) {}

  op<void> send_on(channel& peer) const {
    return registered_ ? peer.send(memory_) : peer.send(plain_);
  }

 private:
  bool registered_;
  std::vector<std::byte> plain_;
  buffer memory_;
};

inline task<> expect_message(bed& t, channel& peer, bool into_slice, std::size_t size,
                             std::uint64_t seed) {
  if (into_slice) {
    const buffer into = t.allocate(size + 1);
    const received got = must(co_await peer.recv(into));
    REQUIRE(holds_pattern(into.bytes().first(got.size), size, seed));
    REQUIRE(into.bytes().back() == std::byte{0});
  } else {
    const message next = must(co_await peer.recv());
    REQUIRE(holds_pattern(next.bytes(), size, seed));
  }
}

// Two reactors on one thread, so that a test decides which side gets a turn.
struct stepped_peer {
  uring_reactor loop;
  bed t{loop, {.spin = 0us}};
  channel end;

  // Lets both sides run until the condition holds.
  task<> run_until(reactor& other, std::function<bool()> condition) {
    while (loop.poll(), !condition()) must(co_await other.sleep_for(100us));
  }

  // Gives the other end.
  task<channel> connect(bed& near, connection_options options = {}) {
    listener listening = near.listen(options);
    started accepting(near.loop, listening.accept());
    loop.spawn(dial(listening, options));
    co_await run_until(near.loop, [&] { return accepting.done(); });
    connection accepted = must(co_await accepting.outcome());
    started opening(near.loop, channel::open(std::move(accepted)));
    co_await run_until(near.loop, [&] { return opening.done() && end.max_message_size() != 0; });
    co_return must(co_await opening.outcome());
  }

 private:
  task<> dial(const listener& listening, connection_options options) {
    connection dialed = must(co_await t.dial(listening, options));
    end = must(co_await channel::open(std::move(dialed)));
  }
};

}  // namespace test
