#include "bench/perf/messages.hpp"
#include "bench/perf/workload.hpp"

namespace bench {
namespace {

template <class Style>
class ping_pong : public workload {
 public:
  ping_pong(Style peer, std::span<std::byte> message, histogram& times)
      : peer_(peer), message_(message), times_(times) {}

  cordma::task<> warm_up(pacer& pace) override {
    while (pace.goes_on() || warm_up_operations < fewest_warm_up_messages) {
      const std::uint64_t number = warm_up_operations++;
      fill_pattern(message_, number);
      must(co_await peer_.send(message_));
      const auto reply = co_await peer_.recv();
      if (!is_pattern(peer_.bytes_in(reply.value()), message_.size(), number)) {
        throw wrong_data("a reply in the warm-up differs from what was sent");
      }
    }
  }

  cordma::task<> run(pacer& pace) override { return peer_.run(keep_calling(pace)); }

  cordma::task<> verify() override {
    const auto last_reply = co_await peer_.recv();
    check(peer_.bytes_in(last_reply.value()), first_timed + timed_operations);
  }

 protected:
  void check(std::span<const std::byte> reply, std::uint64_t number) const {
    if (!is_message(reply, message_.size(), number)) {
      throw wrong_data("a timed reply has the wrong size or sequence number");
    }
  }

  Style peer_;
  std::span<std::byte> message_;
  histogram& times_;

 private:
  // A round trip is timed from one send to the next, so that the clock is read, and the time
  // recorded, while the message is on its way.
  typename Style::loop keep_calling(pacer& pace) {
    const Style peer = peer_;
    const std::span<std::byte> message = message_;
    std::uint64_t number = first_timed;
    store_word(message, number);
    must(co_await peer.send(message));
    clock::time_point last_send = clock::now();
    do {
      const auto reply = co_await peer.recv();
      check(peer.bytes_in(reply.value()), number);
      store_word(message, ++number);
      must(co_await peer.send(message));
      const clock::time_point now = clock::now();
      times_.add(now - std::exchange(last_send, now));
    } while (pace.goes_on_at(last_send));
    timed_operations = number - first_timed;
  }
};

// It sleeps between its round trips, so that they start at a steady rate.
class paced_ping_pong final : public ping_pong<bare<cordma::connection>> {
 public:
  paced_ping_pong(cordma::reactor& reactor, cordma::connection& peer, std::span<std::byte> message,
                  std::size_t rate, histogram& times)
      : ping_pong({peer}, message, times),
        reactor_(reactor),
        period_(std::chrono::nanoseconds(std::chrono::seconds(1)) / rate) {}

  cordma::task<> warm_up(pacer&) override {
    pacer briefly{std::chrono::nanoseconds(0)};
    co_await ping_pong::warm_up(briefly);
  }

  cordma::task<> run(pacer& pace) override {
    clock::time_point due = clock::now();
    do {
      const std::uint64_t number = first_timed + timed_operations++;
      store_word(message_, number);
      const clock::time_point start = clock::now();
      must(co_await peer_.send(message_));
      const auto reply = co_await peer_.recv();
      const clock::time_point now = clock::now();
      times_.add(now - start);
      check(reply.value().bytes(), number);
      must(co_await reactor_.sleep_for((due += period_) - now));
    } while (pace.goes_on_at(clock::now()));
  }

  cordma::task<> verify() override { co_return; }

 private:
  cordma::reactor& reactor_;
  std::chrono::nanoseconds period_;
};

}  // namespace

std::unique_ptr<workload> make_ping_pong(cordma::reactor& reactor, job_end& own, job wanted,
                                         std::size_t rate, histogram& times) {
  const std::span<std::byte> message = own.memory().last(wanted.size);
  if (rate != 0) return std::make_unique<paced_ping_pong>(reactor, own.plain, message, rate, times);
  return in_style_of(wanted, reactor, own, [&]<class Style>(Style peer) {
    return std::unique_ptr<workload>(new ping_pong<Style>(peer, message, times));
  });
}

}  // namespace bench
