#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <cordma/coro/context/name_lookup.hpp>
#include <cordma/coro/core/operation.hpp>
#include <cordma/lib/base/list.hpp>

namespace cordma::detail {

// The state of an async_add_peer, which its mesh lists while the name is looked up. Once it has
// finished it holds nothing that belongs to the strand, so any thread may destroy it.
class peer_lookup : public list_hook<peer_lookup>, immovable {
 public:
  explicit peer_lookup(std::string_view given) : written(given) {}

  void start(operation& started, address where);
  void fail(const error& cause);

  const std::string written;

 private:
  void on_answer();
  void release();

  operation* pending_ = nullptr;
  address where_;
  std::optional<name_lookup> lookup_;
};

}  // namespace cordma::detail
