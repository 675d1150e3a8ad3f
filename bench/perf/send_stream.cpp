#include <vector>

#include "bench/perf/messages.hpp"
#include "bench/perf/workload.hpp"

namespace bench {
namespace {

class send_stream final : public workload {
 public:
  send_stream(cordma::connection& peer, std::size_t size, std::size_t depth)
      : peer_(peer), messages_(depth, std::vector<std::byte>(size)) {}

  cordma::task<> warm_up(pacer& pace) override {
    while (pace.goes_on() || warm_up_operations < fewest_warm_up_messages) {
      fill_pattern(messages_.front(), warm_up_operations++);
      (co_await peer_.send(messages_.front())).value();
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
  cordma::task<> start_senders(pacer& pace) {
    return side_by_side(messages_.size(), [&](std::size_t index) {
      return keep_sending(peer_, messages_[index], timed_operations, pace);
    });
  }

  static cordma::task<> keep_sending(cordma::connection& peer, std::span<std::byte> message,
                                     std::uint64_t& sent, pacer& pace) {
    do {
      store_word(message, first_timed + sent++);
      const auto outcome = co_await peer.send(message);
      if (!outcome) throw cordma::failure(outcome.error());
    } while (pace.goes_on());
  }

  cordma::task<words<2>> ask_for_tally() {
    (co_await peer_.send(std::span<const std::byte>())).value();
    co_return co_await receive_words<2>(peer_);
  }

  static void check(words<2> tally, std::uint64_t sent, const std::string& when) {
    const auto [received, wrong] = tally;
    if (received == sent && wrong == 0) return;
    throw wrong_data("of " + std::to_string(sent) + " messages " + when + ", the server got " +
                     std::to_string(received) + ", and found " + std::to_string(wrong) + " wrong");
  }

  cordma::connection& peer_;
  std::vector<std::vector<std::byte>> messages_;  // one for each send in flight
  words<2> timed_tally_{};
};

}  // namespace

std::unique_ptr<workload> make_send_stream(cordma::connection& peer, std::size_t size,
                                           std::size_t depth) {
  return std::make_unique<send_stream>(peer, size, depth);
}

}  // namespace bench
