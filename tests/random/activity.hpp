#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "tests/random/scratch.hpp"
#include "tests/random/verdict.hpp"

namespace test {

// One operation of any kind, in a coroutine of its own that can be stopped or destroyed.
struct activity {
  bool is_pending() const { return what == effect::pending; }

  std::string name;
  bool can_be_posted = true;  // and so cannot always be withdrawn
  std::unique_ptr<scratch> memory;
  std::vector<slice> parts;
  std::vector<transfer> batch;
  // Called once, when it has resumed or was destroyed.
  std::function<void(activity&)> judge;

  std::stop_source stop;
  activity* rival = nullptr;  // It is stopped when this one ends.
  bool may_be_stopped = false;
  std::optional<errc> expected_refusal;
  bool destroyed = false;
  int resumes = 0;
  effect what = effect::pending;

  // Its result.
  error failure;
  message lent;
  received copied{};
  std::uint64_t old_value = 0;
  exposure right;

  std::optional<foreign> frame;
};

// Each stores the result in the activity. A send_op keeps its type, and so its short cut.
template <class Operation, class Value>
task<> attempt(Operation operation, error& failure, Value* value) {
  auto outcome = co_await std::move(operation);
  failure = outcome.error();
  if constexpr (!std::is_void_v<Value>) {
    if (outcome) *value = std::move(*outcome);
  }
}

}  // namespace test
