// Runs several tasks or operations concurrently.
#pragma once

#include <cstddef>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include <cordma/coro/core/op.hpp>
#include <cordma/coro/task/task.hpp>

namespace cordma {

// These start their children in order, pass a stop request on to them, and end only when every
// child has, on the thread of the last. Then they rethrow the first exception, if there was one.

task<> when_all(std::vector<task<>> children);

// Stops the others when one ends, and gives that one's index. A `cancelled` failure that another
// then throws is dropped. Throws failure if there is no task.
task<std::size_t> when_any(std::vector<task<>> children);

namespace detail {

template <class T>
task<> store_result(op<T> operation, std::optional<result<T>>& outcome) {
  outcome.emplace(co_await std::move(operation));
}

inline task<> store_result(task<> work, std::optional<std::monostate>& outcome) {
  co_await work;
  outcome.emplace();
}

template <class T>
result<T> outcome_for(const op<T>&);
template <class T>
std::conditional_t<std::is_void_v<T>, std::monostate, T> outcome_for(const task<T>&);
template <class Child>
using outcome_of = decltype(outcome_for(std::declval<Child>()));

template <class... Outcome, class... Child>
std::vector<task<>> storing_in(std::tuple<Outcome...>& outcomes, Child&... children) {
  std::vector<task<>> all;
  std::apply([&](auto&... each) { (all.push_back(store_result(std::move(children), each)), ...); },
             outcomes);
  return all;
}

template <class Variant, std::size_t Index = 0>
Variant take_outcome(auto& outcomes, std::size_t index) {
  if constexpr (Index + 1 < std::variant_size_v<Variant>) {
    if (index != Index) return take_outcome<Variant, Index + 1>(outcomes, index);
  }
  return Variant(std::in_place_index<Index>, std::move(*std::get<Index>(outcomes)));
}

}  // namespace detail

// These two take any mix of operations and tasks. An op<T> gives a result<T>, a task<T> its T, and
// a task<> a std::monostate.
template <class... Child>
task<std::tuple<detail::outcome_of<Child>...>> when_all(Child... children) {
  std::tuple<std::optional<detail::outcome_of<Child>>...> outcomes;
  co_await when_all(detail::storing_in(outcomes, children...));
  co_return std::apply(
      [](auto&... each) { return std::tuple<detail::outcome_of<Child>...>(std::move(*each)...); },
      outcomes);
}

// The variant's index names the first to end. An operation that was still waiting has had no
// effect.
template <class... Child>
  requires(sizeof...(Child) != 0)
task<std::variant<detail::outcome_of<Child>...>> when_any(Child... children) {
  std::tuple<std::optional<detail::outcome_of<Child>>...> outcomes;
  const std::size_t first = co_await when_any(detail::storing_in(outcomes, children...));
  co_return detail::take_outcome<std::variant<detail::outcome_of<Child>...>>(outcomes, first);
}

}  // namespace cordma
