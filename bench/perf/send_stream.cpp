#include <vector>

#include "bench/perf/messages.hpp"
#include "bench/perf/workload.hpp"

namespace bench {
namespace {

std::span<std::byte> view_of(std::vector<std::byte>& memory) { return memory; }
cordma::slice view_of(cordma::buffer& memory) { return memory; }
std::span<std::byte> bytes_in(std::span<std::byte> view) { return view; }
std::span<std::byte> bytes_in(const cordma::slice& view) { return view.bytes(); }

template <class Peer, class Memory>
class send_stream final : public workload {
 public:
  send_stream(Peer& peer, std::vector<Memory> messages)
      : peer_(peer), messages_(std::move(messages)) {}

  cordma::task<> warm_up(pacer& pace) override {
    while (pace.goes_on() || warm_up_operations < fewest_warm_up_messages) {
      fill_pattern(bytes_in(view_of(messages_.front())), warm_up_operations++);
      must(co_await peer_.send(view_of(messages_.front())));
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
      return keep_sending(peer_, view_of(messages_[index]), timed_operations, pace);
    });
  }

  template <class View>
  static cordma::task<> keep_sending(Peer& peer, View message, std::uint64_t& sent, pacer& pace) {
    do {
      store_word(bytes_in(message), first_timed + sent++);
      const auto outcome = co_await peer.send(message);
      if (!outcome) throw cordma::failure(outcome.error());
    } while (pace.goes_on());
  }

  cordma::task<words<2>> ask_for_tally() {
    must(co_await peer_.send(std::span<const std::byte>()));
    co_return co_await receive_words<2>(peer_);
  }

  static void check(words<2> tally, std::uint64_t sent, const std::string& when) {
    const auto [received, wrong] = tally;
    if (received == sent && wrong == 0) return;
    throw wrong_data("of " + std::to_string(sent) + " messages " + when + ", the server got " +
                     std::to_string(received) + ", and found " + std::to_string(wrong) + " wrong");
  }

  Peer& peer_;
  std::vector<Memory> messages_;  // one for each send in flight
  words<2> timed_tally_{};
};

}  // namespace

template <class Peer>
std::unique_ptr<workload> make_send_stream(Peer& peer, std::size_t size, std::size_t depth) {
  using memory = std::vector<std::byte>;
  return std::make_unique<send_stream<Peer, memory>>(peer, std::vector(depth, memory(size)));
}

template std::unique_ptr<workload> make_send_stream(cordma::connection&, std::size_t, std::size_t);
template std::unique_ptr<workload> make_send_stream(cordma::channel&, std::size_t, std::size_t);

std::unique_ptr<workload> make_slice_stream(cordma::context& context, cordma::channel& peer,
                                            std::size_t size, std::size_t depth) {
  std::vector<cordma::buffer> messages;
  while (messages.size() < depth) messages.push_back(context.allocate(size).value());
  return std::make_unique<send_stream<cordma::channel, cordma::buffer>>(peer, std::move(messages));
}

}  // namespace bench
