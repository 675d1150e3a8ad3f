// Makes each `op` an Asio operation. Its handler gets one result<T>, never runs inside the call
// that starts it, and runs on its own executor. A cancellation slot cancels as a stop token does;
// but only a terminal cancellation may abort the connection, so a posted operation ignores others.
// A handler with no executor runs on the reactor; if there is none either, as for an empty or
// destroyed connection, it does run inside the call.
#pragma once

#include <boost/asio/async_result.hpp>
#include <boost/asio/cancellation_type.hpp>

#include <cstdint>
#include <memory>
#include <mutex>
#include <tuple>
#include <type_traits>
#include <utility>

#include <cordma/coro/asio/completion.hpp>
#include <cordma/coro/asio/executors.hpp>
#include <cordma/coro/asio/race_gate.hpp>
#include <cordma/coro/core/op.hpp>

namespace cordma::detail {

inline scheduler* live_scheduler_of(const target_ref& target) {
  return target.is_alive() ? static_cast<scheduler*>(target.owner()) : nullptr;
}

// Where an operation lives: in memory from its handler's allocator, or in the frame of the
// coroutine that its handler owns.
struct allocated;
struct in_frame;

enum class in_place : std::uint8_t { not_started, started, finished };

template <class T, class Handler, class Storage = allocated>
class handler_operation final : operation_of<T>, racer {
  using allocator = typename std::allocator_traits<decltype(allocator_of(
      std::declval<Handler>()))>::template rebind_alloc<handler_operation>;

 public:
  [[gnu::always_inline]] explicit handler_operation(op_plan&& plan)
      : operation_of<T>(std::move(plan)) {}
  [[gnu::always_inline]] ~handler_operation() { this->retire(); }

  static void allocate_and_launch(Handler handler, op_plan&& plan) {
    allocator memory(allocator_of(handler));
    (::new (memory.allocate(1)) handler_operation(std::move(plan)))->launch(std::move(handler));
  }

  // For a coroutine that is running. One with a cancellation slot may be in a race, and then takes
  // a message only at the gate. Either `end_in_place` or `launch` follows.
  [[gnu::always_inline]] in_place start_in_place(auto has_slot) {
    const op_type& own = this->type();
    if ((own.serve != nullptr && has_slot()) || !this->is_free_to_start()) [[unlikely]] {
      return in_place::not_started;
    }
    return this->run_steps(own) ? in_place::finished : in_place::started;
  }
  [[gnu::always_inline]] result<T> end_in_place() {
    result<T> outcome = this->take_result();
    this->~handler_operation();
    return outcome;
  }

  // From here on it destroys itself.
  void launch(Handler handler, in_place so_far = in_place::not_started) {
    ::new (&handler_)
        pending_handler<Handler>(std::move(handler), live_scheduler_of(this->plan_.target()));
    auto slot = handler_.slot();
    canceller_ = nullptr;
    is_offered_ = false;
    if (slot.is_connected()) slot.template emplace<canceller>(this);
    if (const auto plain = plain_slot(); plain.is_connected()) race_gate::on_start(plain);
    const waiter who = slot.is_connected() ? waiter::racing_handler : waiter::handler;
    if (so_far == in_place::started) return this->suspend_handler(who, on_turn);
    if (!this->begin(who, nullptr, on_turn)) return;
    if (handler_.has_loop()) return handler_.route().post(completion());
    completion()();
  }

 private:
  // The cancellation slot's handler. It may outlive the operation: a completion handler that is
  // dropped cannot clear its slot, since the signal may be gone.
  struct canceller : immovable {
    explicit canceller(handler_operation* given) : target(given) { target->canceller_ = this; }
    ~canceller() {
      if (target != nullptr) target->canceller_ = nullptr;
    }
    void operator()(boost::asio::cancellation_type types) const {
      if (target != nullptr && types != boost::asio::cancellation_type::none) {
        target->on_slot(is_terminal(types) ? urgency::gracefully : urgency::if_harmless);
      }
    }

    handler_operation* target;
  };

  struct disposer {
    allocator memory;
    void operator()(handler_operation* self) {
      if (self->canceller_ != nullptr) self->canceller_->target = nullptr;
      // It goes last, since it may own this memory.
      const pending_handler<Handler> handler = std::move(self->handler_);
      std::destroy_at(&self->handler_);
      self->~handler_operation();
      if constexpr (std::is_same_v<Storage, allocated>) memory.deallocate(self, 1);
    }
  };

  using owner = std::unique_ptr<handler_operation, disposer>;

  struct caller {
    owner self;
    void operator()() {
      if (claim(self)) call_handler(std::move(self));
    }
  };

  // An executor of the old kind cannot be compared with others. Coroutines have none of those.
  static constexpr bool fits_gate =
      std::is_constructible_v<race_gate::executor,
                              decltype(std::declval<pending_handler<Handler>>().route().executor)>;

  owner take_ownership() { return {this, {allocator(handler_.allocator())}}; }
  caller completion() { return {take_ownership()}; }

  // False if an offer has come to nothing. It then waits again, and so belongs to the reactor.
  static bool claim(owner& self) {
    if (!std::exchange(self->is_offered_, false) || self->accept_offer()) return true;
    std::ignore = self.release();
    return false;
  }

  // Frees the operation before the call, so that the next one can have its memory.
  static void call_handler(owner self) {
    pending_handler<Handler> handler = std::move(self->handler_);
    result<T> outcome = self->take_result();
    self.reset();
    handler(std::move(outcome));
  }

  void deliver() override {
    owner self = take_ownership();
    const bool may_take = is_offered_;
    if (!claim(self)) return;
    if (may_take && !this->has_failed()) race_gate::shut(plain_slot());
    call_handler(std::move(self));
  }

  void discard() override { take_ownership().reset(); }

  boost::asio::cancellation_slot plain_slot() const {
    if constexpr (std::is_same_v<decltype(handler_.slot()), boost::asio::cancellation_slot>) {
      return handler_.slot();
    } else {
      return {};
    }
  }

  // Empty for a handler that runs inside the turn of a reactor that is not Asio's. There the
  // scheduler's own order decides races.
  race_gate::executor gate_executor() const {
    if constexpr (fits_gate) {
      if (handler_.has_loop()) return race_gate::executor(handler_.route().executor);
    }
    return {};
  }

  void on_slot(urgency how) {
    const race_gate::executor on = gate_executor();
    if (!on || !race_gate::exists(on)) return this->request_cancel(how);
    const auto outcome = this->cancel_and_wait(how);
    if (outcome == operation::after_cancel::over) race_gate::add_loser(on, *this);
    if (outcome == operation::after_cancel::too_late) race_gate::move_to_losers(on, *this);
  }

  static void on_turn(runnable& base) {
    auto& self = static_cast<handler_operation&>(base);
    const auto route = self.handler_.route();
    if (self.offer()) {
      self.is_offered_ = true;
      if (const auto on = self.gate_executor()) return race_gate::add_offer(on, self);
      return route.dispatch(self.completion());
    }
    if (!self.take_turn()) return;
    caller call = self.completion();
    if (!self.is_orphaned()) return route.dispatch(std::move(call));
    if (self.handler_.has_loop()) route.post(std::move(call));
  }

  // `launch` sets these, and the disposer destroys them.
  union {
    pending_handler<Handler> handler_;
  };
  canceller* canceller_;
  bool is_offered_;
};

template <class T>
class start_operation {
 public:
  using executor_type = boost::asio::any_io_executor;

  // With a deferred token, the target may go between this and the start.
  explicit start_operation(const target_ref& target) : target_(target) {}

  executor_type get_executor() const noexcept {
    scheduler* owner = live_scheduler_of(target_);
    if (owner != nullptr && !owner->is_closed()) return operation_executor(owner);
    if (!turn_) turn_ = std::make_shared<std::mutex>();
    return reactorless_executor(turn_);
  }

  template <class Handler>
  void operator()(Handler&& handler, op_plan plan) const {
    const auto turn = turn_;  // The handler may destroy this.
    const auto held = turn ? std::unique_lock(*turn) : std::unique_lock<std::mutex>();
    handler_operation<T, std::decay_t<Handler>>::allocate_and_launch(std::forward<Handler>(handler),
                                                                     std::move(plan));
  }

 private:
  target_ref target_;
  mutable std::shared_ptr<std::mutex> turn_;  // only if an adapter asks for the executor
};

template <class T, boost::asio::completion_token_for<void(result<T>)> Token>
struct asio_initiator<T, Token> {
  using return_type = decltype(boost::asio::async_initiate<Token, void(result<T>)>(
      std::declval<start_operation<T>>(), std::declval<Token&>(), std::declval<op_plan>()));

  static return_type initiate(op_plan&& plan, Token&& token) {
    start_operation<T> start(plan.target());
    return boost::asio::async_initiate<Token, void(result<T>)>(std::move(start), token,
                                                               std::move(plan));
  }
};

}  // namespace cordma::detail
