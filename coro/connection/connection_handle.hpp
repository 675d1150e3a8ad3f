#pragma once

#include <utility>

#include <cordma/coro/core/operation_plan.hpp>

namespace cordma::detail {

// The user's share in a connection_state, whose data_path is the target's object.
class connection_handle {
 public:
  connection_handle() = default;
  explicit connection_handle(const operation_target& state) : target_(state) {}
  connection_handle(connection_handle&& other) noexcept
      : target_(std::exchange(other.target_, no_target)) {}
  connection_handle& operator=(connection_handle other) noexcept {
    std::swap(target_, other.target_);
    return *this;
  }
  ~connection_handle();

  explicit operator bool() const { return target_.object != nullptr; }
  const operation_target& target() const { return target_; }

 private:
  operation_target target_ = no_target;
};

}  // namespace cordma::detail
