// Both ends send and receive at once, in random sizes and ways, and give up at random moments.
#include <cstdlib>
#include <deque>

#include "tests/channel/ways.hpp"
#include "tests/support/dice.hpp"

using namespace test;

namespace {

class one_direction {
 public:
  one_direction(bed& t, dice& chance, std::size_t longest)
      : t_(t), chance_(chance), longest_(longest), into_(t.allocate(longest)) {}

  task<> send(channel& peer) {
    for (std::uint64_t seed = 0; seed < 40; ++seed) {
      const bool registered = chance_.one_in(2);
      const std::size_t size = registered && chance_.one_in(2) ? 65'536 + chance_.below(9)
                                                               : chance_.size_up_to(longest_);
      const outgoing sent(t_, registered, std::min(size, into_.size()), seed);
      const result<> outcome = co_await impatiently(sent.send_on(peer));
      if (outcome.error() == errc::timed_out) continue;
      must(outcome);
      confirmed_.push_back(pattern(std::min(size, into_.size()), seed));
    }
    must(co_await peer.shutdown_send());
  }

  task<> receive(channel& peer) {
    std::deque<message> held;
    for (error cause; cause != errc::closed;) {
      if (chance_.one_in(6)) must(co_await t_.loop.sleep_for(a_moment()));
      if (chance_.one_in(2)) {
        result<message> next = co_await impatiently(peer.recv());
        cause = next.error();
        if (next) arrived_.emplace_back(next->bytes().begin(), next->bytes().end());
        if (next) held.push_back(std::move(*next));
      } else {
        const result<received> got = co_await impatiently(peer.recv(into_));
        cause = got.error();
        if (got) arrived_.emplace_back(into_.bytes().data(), into_.bytes().data() + got->size);
        std::ranges::fill(into_.bytes(), std::byte{0xee});
      }
      if (cause != errc{} && cause != errc::timed_out && cause != errc::closed)
        throw failure(cause);
      if (chance_.one_in(10)) held.clear();
    }
  }

  void check() const { CHECK((arrived_ == confirmed_)); }

 private:
  std::chrono::microseconds a_moment() {
    return std::chrono::microseconds(chance_.size_up_to(3000));
  }
  template <class T>
  op<T> impatiently(op<T> operation) {
    return chance_.one_in(2) ? std::move(operation).timeout(a_moment()) : std::move(operation);
  }

  bed& t_;
  dice& chance_;
  std::size_t longest_;
  buffer into_;
  std::vector<std::vector<std::byte>> confirmed_, arrived_;
};

}  // namespace

TASK_CASE("exactly the sends that succeeded arrive, whole and in order", bed& t) {
  const char* const given = std::getenv("CORDMA_TEST_SEEDS");
  const std::uint64_t seeds = given != nullptr ? std::stoull(given) : 24;
  for (std::uint64_t seed = 0; seed < seeds; ++seed) {
    CAPTURE(seed);
    dice chance(seed);
    const auto options = [&] {
      return connection_options{.max_message_size = std::size_t{2048} << chance.below(4),
                                .send_depth = static_cast<std::uint32_t>(1 + chance.size_up_to(64)),
                                .recv_depth = static_cast<std::uint32_t>(4 + chance.size_up_to(28)),
                                .cancel_grace = 1h};
    };
    const connection_options client = options(), server = options();
    ends fresh = co_await t.connect(client, server);
    channel_ends both = co_await open_channels(std::move(fresh));
    const std::size_t longest = seed % 8 == 7 ? 1'200'000 : 70'000;
    one_direction there(t, chance, longest), back(t, chance, longest);
    co_await when_all(tasks(there.send(both.client), there.receive(both.server),
                            back.send(both.server), back.receive(both.client)));
    there.check();
    back.check();
    must(co_await both.client.close());
    must(co_await both.server.close());
  }
}
