#include <bit>
#include <cerrno>
#include <optional>

#include <cordma/coro/core/owned_state.hpp>
#include <cordma/coro/reactor/signal_set.hpp>
#include <cordma/lib/base/signal_catcher.hpp>
#include <cordma/lib/error/explain.hpp>

namespace cordma {
namespace {

using namespace detail;

class signal_state final : public owned_state {
 public:
  signal_state(std::shared_ptr<scheduler> owner, std::unique_ptr<signal_catcher> catcher)
      : owned_state(std::move(owner)), catcher_(std::move(catcher)) {}

  void start_next(operation& started) {
    if (!watch_) {
      const auto added = get_scheduler().watch(catcher_->descriptor(),
                                               callback::to<&signal_state::on_signal>(this));
      if (!added) return started.fail(added.error());
      watch_ = *added;
    }
    waiters_.push_back(started);
    on_signal();
  }

  void serve() {
    for (; caught_ != 0 && !waiters_.empty() && waiters_.front().claim(); caught_ &= caught_ - 1) {
      waiters_.front().succeed<int>(std::countr_zero(caught_) + 1);
    }
  }

 private:
  void on_signal() {
    caught_ |= catcher_->take();
    serve();
  }

  void on_handle_released() override {
    waiters_.finish_all({errc::cancelled, "the signal_set was destroyed"});
    if (watch_) get_scheduler().unwatch(*watch_);
    catcher_.reset();
    destroy_later();
  }

  std::unique_ptr<signal_catcher> catcher_;
  std::optional<watch_id> watch_;
  std::uint64_t caught_ = 0;
  operation_queue waiters_;
};

constexpr op_type next_signal_type{.name = "signal_set::next",
                                   .start = on_target<&signal_state::start_next>,
                                   .serve = on_target<&signal_state::serve>};

}  // namespace

result<signal_set> signal_set::open(reactor& loop, std::initializer_list<int> signals) {
  const auto failed = [](error cause) {
    return error_access::during("signal_set::open", std::move(cause));
  };
  std::uint64_t wanted = 0;
  for (const int number : signals) {
    if (!signal_catcher::can_catch(number)) {
      return failed({errc::invalid_argument, text("signal ", number, " cannot be waited for")});
    }
    wanted |= signal_catcher::bit_of(number);
  }
  auto catcher = signal_catcher::open(wanted);
  if (!catcher && errno == ENOSPC) {
    return failed({errc::resource_limit,
                   text("a process has at most ", signal_catcher::most_at_once, " signal sets")});
  }
  if (!catcher) return failed(from_errno("eventfd", errno));
  return signal_set(
      (new signal_state(reactor_access::scheduler_of(loop), std::move(catcher)))->make_handle());
}

op<int> signal_set::next() { return {next_signal_type, state_.target()}; }

}  // namespace cordma
