#include <vector>

#include "bench/perf/messages.hpp"
#include "bench/perf/workload.hpp"

namespace bench {
namespace {

template <class Peer>
class ping_pong final : public workload {
 public:
  ping_pong(Peer& peer, std::size_t size, histogram& times)
      : peer_(peer), message_(size), times_(times) {}

  cordma::task<> warm_up(pacer& pace) override {
    while (pace.goes_on() || warm_up_operations < fewest_warm_up_messages) {
      const std::uint64_t number = warm_up_operations++;
      fill_pattern(message_, number);
      must(co_await peer_.send(message_));
      const auto reply = co_await peer_.recv();
      if (!is_pattern(reply.value().bytes(), message_.size(), number)) {
        throw wrong_data("a reply in the warm-up differs from what was sent");
      }
    }
  }

  // A round trip is timed from one send to the next, so that the clock is read, and the time
  // recorded, while the message is on its way.
  cordma::task<> run(pacer& pace) override {
    const std::span<std::byte> message = message_;
    std::uint64_t number = first_timed;
    store_word(message, number);
    must(co_await peer_.send(message));
    clock::time_point last_send = clock::now();
    do {
      const auto reply = co_await peer_.recv();
      check(reply.value(), number);
      store_word(message, ++number);
      must(co_await peer_.send(message));
      const clock::time_point now = clock::now();
      times_.add(now - std::exchange(last_send, now));
    } while (pace.goes_on_at(last_send));
    timed_operations = number - first_timed;
  }

  cordma::task<> verify() override {
    const auto last_reply = co_await peer_.recv();
    check(last_reply.value(), first_timed + timed_operations);
  }

 private:
  void check(const cordma::message& reply, std::uint64_t number) const {
    if (!is_message(reply.bytes(), message_.size(), number)) {
      throw wrong_data("a timed reply has the wrong size or sequence number");
    }
  }

  Peer& peer_;
  std::vector<std::byte> message_;
  histogram& times_;
};

}  // namespace

template <class Peer>
std::unique_ptr<workload> make_ping_pong(Peer& peer, std::size_t size, histogram& times) {
  return std::make_unique<ping_pong<Peer>>(peer, size, times);
}

template std::unique_ptr<workload> make_ping_pong(cordma::connection&, std::size_t, histogram&);
template std::unique_ptr<workload> make_ping_pong(cordma::channel&, std::size_t, histogram&);

}  // namespace bench
