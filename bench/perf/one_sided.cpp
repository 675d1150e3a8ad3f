#include "bench/perf/messages.hpp"
#include "bench/perf/workload.hpp"

namespace bench {
namespace {

// Our buffer and the server's target.
struct both_ends {
  cordma::task<std::uint64_t> ask(order given, std::uint64_t pattern) const {
    const words<2> request{pattern, static_cast<std::uint64_t>(given)};
    co_await send_words(peer, request);
    const words<1> answer = co_await receive_words<1>(peer);
    co_return answer[0];
  }

  cordma::connection& peer;
  cordma::slice local;
  cordma::remote_region target;
};

// Each of these says how to start its operation, how to put a new pattern at the source, and how to
// tell whether that has arrived, after `total` operations in all.
struct writes : both_ends {
  cordma::send_op start() const { return peer.write(local, target); }
  cordma::task<> prepare(std::uint64_t pattern) const {
    fill_pattern(local.bytes(), pattern);
    co_return;
  }
  cordma::task<bool> has_arrived(std::uint64_t pattern, std::uint64_t /*total*/) const {
    const std::uint64_t is_same = co_await ask(order::compare, pattern);
    co_return is_same == 1;
  }
  static constexpr const char* fault = "the server's memory differs from what was written";
};

struct reads : both_ends {
  cordma::op<void> start() const { return peer.read(local, target); }
  cordma::task<> prepare(std::uint64_t pattern) const { co_await ask(order::fill, pattern); }
  cordma::task<bool> has_arrived(std::uint64_t pattern, std::uint64_t /*total*/) const {
    co_return is_pattern(local.bytes(), local.size(), pattern);
  }
  static constexpr const char* fault = "what was read differs from the server's memory";
};

struct additions : both_ends {
  cordma::op<std::uint64_t> start() const { return peer.fetch_add(target, 1); }
  cordma::task<> prepare(std::uint64_t /*pattern*/) const { co_return; }
  cordma::task<bool> has_arrived(std::uint64_t pattern, std::uint64_t total) const {
    const std::uint64_t counter = co_await ask(order::count, pattern);
    co_return counter == total;
  }
  static constexpr const char* fault = "the server's counter differs from the number of additions";
};

template <class Access>
class one_sided final : public workload {
 public:
  one_sided(both_ends ends, cordma::buffer memory, std::size_t depth, histogram* times)
      : access_{ends}, memory_(std::move(memory)), depth_(depth), times_(times) {}

  cordma::task<> warm_up(pacer& pace) override {
    do {
      // From 1, as the target starts out as zeros, like the smallest pattern 0.
      const std::uint64_t pattern = ++warm_up_operations;
      co_await access_.prepare(pattern);
      const auto done = co_await access_.start();
      done.value();
      co_await check(pattern, " in the warm-up");
    } while (pace.goes_on());
    co_await access_.prepare(first_timed);
  }

  cordma::task<> run(pacer& pace) override {
    if (times_ != nullptr) return time_each(pace);
    return side_by_side(depth_, [&](std::size_t) { return repeat(pace); });
  }

  cordma::task<> verify() override { return check(first_timed, " in the timed part"); }

 private:
  cordma::task<> time_each(pacer& pace) {
    clock::time_point last_end = clock::now();
    do {
      const auto done = co_await access_.start();
      done.value();
      const clock::time_point now = clock::now();
      times_->add(now - std::exchange(last_end, now));
      ++timed_operations;
    } while (pace.goes_on_at(last_end));
  }

  cordma::task<> repeat(pacer& pace) {
    do {
      const auto done = co_await access_.start();
      done.value();
      ++timed_operations;
    } while (pace.goes_on());
  }

  cordma::task<> check(std::uint64_t pattern, const char* when) {
    const bool arrived =
        co_await access_.has_arrived(pattern, warm_up_operations + timed_operations);
    if (!arrived) throw wrong_data(std::string(Access::fault) + when);
  }

  Access access_;
  cordma::buffer memory_;
  std::size_t depth_;
  histogram* times_;
};

}  // namespace

cordma::task<std::unique_ptr<workload>> make_one_sided(cordma::context& context,
                                                       cordma::connection& peer, job wanted,
                                                       std::size_t depth, histogram* times) {
  const auto advertisement = (co_await peer.recv()).value();
  cordma::buffer memory = context.allocate(wanted.size).value();
  const both_ends ends{peer, memory,
                       cordma::remote_region::from_bytes(advertisement.bytes()).value()};
  if (wanted.kind == job_kind::write) {
    co_return std::make_unique<one_sided<writes>>(ends, std::move(memory), depth, times);
  }
  if (wanted.kind == job_kind::read) {
    co_return std::make_unique<one_sided<reads>>(ends, std::move(memory), depth, times);
  }
  co_return std::make_unique<one_sided<additions>>(ends, std::move(memory), depth, times);
}

}  // namespace bench
