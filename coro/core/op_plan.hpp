// An operation that has not started: its type, its target, its request and its limits.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <new>
#include <stop_token>
#include <type_traits>
#include <utility>

#include <cordma/coro/core/stop_relay.hpp>
#include <cordma/coro/core/strand.hpp>
#include <cordma/lib/base/immediate_value.hpp>
#include <cordma/lib/base/time.hpp>

namespace cordma::detail {

class operation;
class owned_state;

enum class urgency {
  if_harmless,  // What cannot be withdrawn runs on as if nothing had happened.
  gracefully,   // What cannot be withdrawn may run on, and end with its real result.
  at_once,      // It must be finished on return, whatever that costs.
};

// Cancels an operation that only waits in a queue.
void stop_waiting(operation& pending, urgency);

// What came of an attempt. The first four are also a link's answers to a request.
enum class step : std::uint8_t { no_room, refused, done, posted, not_tried };

// What one kind of operation does. Each function is called on the strand. Whoever starts an
// operation, and whatever its options, `attempt` comes first, and `start` follows unless it is
// done.
struct op_type {
  const char* name;
  // Finishes it, or leaves it where something will. `last_step` says what came of the attempt.
  void (*start)(operation&);
  void (*cancel)(operation&, urgency) = stop_waiting;
  // Called at the time given to `set_alarm`.
  void (*on_alarm)(operation&) = nullptr;
  // For one that calls `claim`: serves its queue again, once its waiter runs or it has left.
  void (*serve)(operation&) = nullptr;
  // The data path's operations do here what needs no wait. They give `done` in place of `succeed`.
  step (*attempt)(operation&) = [](operation&) { return step::not_tried; };
  bool changes_thread = false;  // A coroutine may await it from any thread.
};

// An object that operations run on, and its strand. Unless the object outlives the start of all its
// operations, this is a cell of owned_state's, which is reused but never freed.
struct op_target {
  std::atomic<strand*> owner = nullptr;
  void* object = nullptr;
  std::atomic<std::uint64_t> generation = 0;
};

// Refers to an op_target like a weak_ptr, but is copied and checked with no atomic write.
class target_ref {
 public:
  constexpr target_ref() = default;
  target_ref(const op_target& cell) : cell_(&cell), generation_(cell.generation) {}

  // GCC would copy both words as one, and a later load of the second could then stall.
  [[gnu::always_inline]] target_ref copy() const {
    target_ref made;
    made.cell_ = cell_;
    made.generation_ = generation_;
    asm("" : "+r"(made.cell_), "+r"(made.generation_));
    return made;
  }

  bool is_empty() const { return generation_ == none; }
  void clear() { generation_ = none; }
  bool is_alive() const { return cell_->generation.load(std::memory_order_acquire) == generation_; }
  // Both hold while it is alive, and while an operation on it is unfinished.
  strand* owner() const { return cell_->owner.load(std::memory_order_relaxed); }
  template <class Target>
  Target* object() const {
    using stored = std::conditional_t<std::is_base_of_v<owned_state, Target>, owned_state, Target>;
    return static_cast<Target*>(static_cast<stored*>(cell_->object));
  }

 private:
  static constexpr std::uint64_t none = ~std::uint64_t{0};
  static const op_target nowhere;

  const op_target* cell_ = &nowhere;
  std::uint64_t generation_ = none;
};

// The user's share in an owned_state. Any thread may drop it, which never waits.
class state_handle {
 public:
  state_handle() = default;
  explicit state_handle(const op_target& state) : target_(state) {}
  state_handle(state_handle&& other) noexcept : target_(std::exchange(other.target_, {})) {}
  state_handle& operator=(state_handle other) noexcept {
    std::swap(target_, other.target_);
    return *this;
  }
  ~state_handle() {
    if (*this) release();
  }

  explicit operator bool() const { return !target_.is_empty(); }
  const target_ref& target() const { return target_; }
  // Null if it is empty.
  template <class State>
  State* get() const {
    return target_.object<State>();
  }

 private:
  void release();

  target_ref target_;
};

// What an `op` holds; any thread may build one. Each await makes one and moves it once, so a field
// is written only if its option is set.
class op_plan {
 public:
  op_plan(const op_type& type, const target_ref& target) : type_(&type), target_(target) {}
  template <class Request>
  op_plan(const op_type& type, const target_ref& target, const Request& request)
      : type_(&type), target_(target), options_(words_in<Request> * request_word) {
    static_assert(std::is_trivially_copyable_v<Request> && words_in<Request> <= most_request_words);
    ::new (request_.data()) Request(request);
  }
  [[gnu::always_inline]] op_plan(op_plan&& other) noexcept
      : type_(other.type_), target_(other.target_.copy()), options_(other.options_) {
    // Word by word, as they were written: a wider load would wait for all earlier stores to land.
    const std::uint32_t options = options_;
    const std::size_t words = options / request_word;
#pragma GCC unroll 6
    for (std::size_t at = 0; at < most_request_words; ++at) {
      if (at < words) std::memcpy(&request_[at * 8], &other.request_[at * 8], 8);
    }
    if ((options & has_immediate) != 0) immediate_ = other.immediate_;
    if ((options & has_timeout) != 0) timeout_ = other.timeout_;
    if ((options & has_deadline) != 0) deadline_ = other.deadline_;
    other.target_.clear();
    if ((options & has_owned) != 0) move_owned_from(other);
  }
  op_plan& operator=(op_plan&& other) noexcept {
    if (this != &other) {
      std::destroy_at(this);
      std::construct_at(this, std::move(other));
    }
    return *this;
  }
  [[gnu::always_inline]] ~op_plan() {
    if ((options_ & has_owned) != 0) [[unlikely]] {
      destroy_owned();
    }
  }

  void add_timeout(std::chrono::nanoseconds limit) {
    timeout_ = (options_ & has_timeout) != 0 ? std::min(timeout_, limit) : limit;
    options_ |= has_timeout;
  }
  void add_deadline(time_point limit) {
    deadline_ = (options_ & has_deadline) != 0 ? std::min(deadline_, limit) : limit;
    options_ |= has_deadline;
  }
  void set_immediate(immediate_value value) {
    immediate_ = *value;
    options_ |= value ? has_immediate : has_immediate | invalidates;
  }
  void add_stop_token(const std::stop_token& token);
  void shield() { options_ |= is_shielded; }
  void keep_alive(std::shared_ptr<void> state);

  const op_type& type() const { return *type_; }
  const target_ref& target() const { return target_; }
  template <class Request>
  Request& request() {
    return *reinterpret_cast<Request*>(request_.data());
  }

 private:
  friend operation;
  static constexpr std::size_t most_request_words = 6;
  template <class Request>
  static constexpr std::uint32_t words_in = (sizeof(std::array<Request, 1>) + 7) / 8;
  // The bits of `options_`. Above them is the length of the request, in words.
  static constexpr std::uint32_t has_timeout = 1, has_immediate = 2, has_deadline = 4,
                                 is_shielded = 8, has_owned = 16, invalidates = 32,
                                 request_word = 64;
  static constexpr std::uint32_t needs_checks = has_deadline | is_shielded | has_owned;

  struct owned_parts {
    std::shared_ptr<void> state;
    any_stop_token stop;
  };

  owned_parts& owned();
  void move_owned_from(op_plan& other);
  void destroy_owned();

  const op_type* type_;
  target_ref target_;
  std::uint32_t options_ = 0;
  std::uint32_t immediate_;
  alignas(8) std::array<std::byte, most_request_words * 8> request_;
  std::chrono::nanoseconds timeout_;
  union {
    time_point deadline_;
  };
  union {
    owned_parts owned_;
  };
};

}  // namespace cordma::detail
