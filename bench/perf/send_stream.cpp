#include "bench/perf/messages.hpp"
#include "bench/perf/workload.hpp"

namespace bench {
namespace {

template <class Style>
class send_stream final : public workload {
 public:
  send_stream(Style peer, std::span<std::byte> messages, std::size_t size)
      : peer_(peer), messages_(messages), size_(size) {}

  cordma::task<> warm_up(pacer& pace) override {
    while (pace.goes_on() || warm_up_operations < fewest_warm_up_messages) {
      fill_pattern(message(0), warm_up_operations++);
      must(co_await peer_.send(message(0)));
    }
    const words<2> tally = co_await ask_for_tally();
    check(tally, warm_up_operations, "in the warm-up");
  }

  cordma::task<> run(pacer& pace) override {
    co_await start_senders(pace);
    timed_tally_ = co_await ask_for_tally();
  }

  cordma::task<> verify() override {
    check(timed_tally_, timed_operations, "in the timed part");
    co_return;
  }

 private:
  std::span<std::byte> message(std::size_t index) const {
    return messages_.subspan(index * size_, size_);
  }

  cordma::task<> start_senders(pacer& pace) {
    return side_by_side(messages_.size() / size_, [&](std::size_t index) {
      return peer_.run(keep_sending(peer_, message(index), timed_operations, pace));
    });
  }

  static typename Style::loop keep_sending(Style peer, std::span<std::byte> message,
                                           std::uint64_t& sent, pacer& pace) {
    do {
      store_word(message, first_timed + sent++);
      const auto outcome = co_await peer.send(message);
      if (!outcome) throw cordma::failure(outcome.error());
    } while (pace.goes_on());
  }

  cordma::task<words<2>> ask_for_tally() {
    must(co_await peer_.end.send(std::span<const std::byte>()));
    co_return co_await receive_words<2>(peer_.end);
  }

  static void check(words<2> tally, std::uint64_t sent, const std::string& when) {
    const auto [received, wrong] = tally;
    if (received == sent && wrong == 0) return;
    throw wrong_data("of " + std::to_string(sent) + " messages " + when + ", the server got " +
                     std::to_string(received) + ", and found " + std::to_string(wrong) + " wrong");
  }

  Style peer_;
  std::span<std::byte> messages_;  // one for each send in flight
  std::size_t size_;
  words<2> timed_tally_{};
};

}  // namespace

std::unique_ptr<workload> make_send_stream(cordma::reactor& reactor, job_end& own, job wanted) {
  const std::span<std::byte> messages = own.memory().subspan(wanted.size);
  return in_style_of(wanted, reactor, own, [&]<class Style>(Style peer) {
    return std::unique_ptr<workload>(new send_stream<Style>(peer, messages, wanted.size));
  });
}

}  // namespace bench
