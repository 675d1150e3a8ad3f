// An operation that has not started: what `op` carries. Any thread may build one.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <new>
#include <optional>
#include <stop_token>
#include <type_traits>
#include <utility>

#include <cordma/lib/base/cold_optional.hpp>
#include <cordma/lib/base/immediate_value.hpp>
#include <cordma/lib/base/liveness.hpp>
#include <cordma/lib/base/time.hpp>

namespace cordma::detail {

class operation;
class scheduler;
struct operation_plan;

inline constexpr std::size_t most_argument_bytes = 48;

enum class urgency {
  if_harmless,  // what cannot be withdrawn runs on as if nothing had happened
  gracefully,   // what cannot be withdrawn may run on, and end with its real result
  at_once,      // it must be finished on return, whatever that costs
};

// The cancellation of an operation that only waits in a list.
void stop_waiting(operation& pending, urgency);

// What an operation does. Each function is called on the strand.
struct operation_kind {
  const char* name;
  // Finishes it, or leaves it where something will.
  void (*start)(operation&);
  void (*cancel)(operation&, urgency) = stop_waiting;
  // Called at the time given to set_alarm.
  void (*on_alarm)(operation&) = nullptr;
  bool inherits_stop = true;
  bool changes_thread = false;  // so that a coroutine may await it from any
  std::size_t argument_size = most_argument_bytes;
  // A short cut (see op.hpp), for an op<void> or an op<message>, whose arrival it gives.
  void* (*at_once)(const operation_plan&) = nullptr;
};

// What an operation works on, and where.
struct operation_target {
  // With no scheduler, operations on it fail.
  static constexpr operation_target of(scheduler* sched, void* object) {
    operation_target made{sched, object, {}};
    if (sched == nullptr) made.life.clear();
    return made;
  }

  scheduler* sched;
  void* object;
  // Operations on the data path check that their target lives; the others keep it alive.
  liveness::ref life;
};

inline constexpr operation_target no_target = operation_target::of(nullptr, nullptr);

// Each await makes one and moves it once, so it is kept to a few stores.
struct operation_plan {
  struct extra_parts {
    std::shared_ptr<void> keep_alive;
    std::chrono::nanoseconds timeout = std::chrono::nanoseconds::max();
    time_point deadline = never;
    std::optional<std::stop_token> stop;
    immediate_value immediate;
  };

  operation_plan(const operation_kind& what, scheduler* sched, void* object)
      : kind(&what), target(operation_target::of(sched, object)), argument_bytes_{} {}
  // The caller sets as many bytes of arguments as the kind says.
  operation_plan(const operation_kind& what, const operation_target& subject)
      : kind(&what), target(subject) {}
  [[gnu::always_inline]] operation_plan(operation_plan&& other) noexcept
      : kind(other.kind), target(other.target), extras(std::move(other.extras)) {
    // Word by word, as they were written: a wider load would wait for all earlier stores to land.
    const std::size_t size = kind->argument_size;
#pragma GCC unroll 6
    for (std::size_t at = 0; at < most_argument_bytes; at += 8) {
      if (at < size) std::memcpy(&argument_bytes_[at], &other.argument_bytes_[at], 8);
    }
    other.target.life.clear();
  }
  [[gnu::always_inline]] ~operation_plan() = default;
  operation_plan& operator=(operation_plan&& other) noexcept {
    if (this != &other) {
      std::destroy_at(this);
      std::construct_at(this, std::move(other));
    }
    return *this;
  }

  template <class Arguments>
  void set_arguments(const Arguments& value) {
    static_assert(std::is_trivially_copyable_v<Arguments> && sizeof(value) <= most_argument_bytes);
    ::new (argument_bytes_.data()) Arguments(value);
  }
  template <class Arguments>
  const Arguments& arguments() const {
    return *std::launder(reinterpret_cast<const Arguments*>(argument_bytes_.data()));
  }
  extra_parts& more() { return extras ? *extras : extras.emplace(extra_parts{}); }
  immediate_value immediate() const { return extras ? extras->immediate : immediate_value(); }

  const operation_kind* kind;
  operation_target target;
  cold_optional<extra_parts> extras;

 private:
  alignas(8) std::array<std::byte, most_argument_bytes> argument_bytes_;
};

// For an operation that owns its plan. A base, so that it is there before the operation and goes
// after it.
struct plan_holder {
  operation_plan held_plan;
};

}  // namespace cordma::detail
