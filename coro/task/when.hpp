// Runs several tasks or operations concurrently.
#pragma once

#include <cstddef>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include <cordma/coro/core/op.hpp>
#include <cordma/coro/task/task.hpp>

namespace cordma {

// These start their children in order, pass a stop request on to them, and end only when every
// child has, on the thread of the last. Then they rethrow the first exception, if there was one.

task<> when_all(std::vector<task<>> children);

// Stops the others when one ends, and gives that one's index. Throws failure if there is none.
task<std::size_t> when_any(std::vector<task<>> children);

namespace detail {

template <class T>
task<> store_result(op<T> operation, std::optional<result<T>>& outcome) {
  outcome.emplace(co_await std::move(operation));
}

}  // namespace detail

template <class... T>
task<std::tuple<result<T>...>> when_all(op<T>... operations) {
  std::tuple<std::optional<result<T>>...> outcomes;
  std::vector<task<>> children;
  std::apply(
      [&](auto&... outcome) {
        (children.push_back(detail::store_result(std::move(operations), outcome)), ...);
      },
      outcomes);
  co_await when_all(std::move(children));
  co_return std::apply(
      [](auto&... outcome) { return std::tuple<result<T>...>(std::move(*outcome)...); }, outcomes);
}

}  // namespace cordma
