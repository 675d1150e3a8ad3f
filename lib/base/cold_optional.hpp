#pragma once

#include <memory>
#include <utility>

namespace cordma::detail {

// An optional value that is mostly absent. All but the test for that is out of line, so that its
// owner is cheap to move and destroy wherever the compiler's inlining budget stands.
template <class T>
class cold_optional {
 public:
  cold_optional() {}
  [[gnu::always_inline]] cold_optional(cold_optional&& other) noexcept {
    if (other.present_) [[unlikely]] {
      take_from(other);
    }
  }
  [[gnu::always_inline]] ~cold_optional() {
    if (present_) [[unlikely]] {
      destroy();
    }
  }

  // It must be absent.
  template <class... Arguments>
  T& emplace(Arguments&&... arguments) {
    std::construct_at(&value_, std::forward<Arguments>(arguments)...);
    present_ = true;
    return value_;
  }

  explicit operator bool() const { return present_; }
  T& operator*() { return value_; }
  const T& operator*() const { return value_; }
  T* operator->() { return &value_; }
  const T* operator->() const { return &value_; }

 private:
  [[gnu::noinline]] void take_from(cold_optional& other) { emplace(std::move(other.value_)); }
  [[gnu::noinline]] void destroy() { value_.~T(); }

  bool present_ = false;
  union {
    T value_;
  };
};

}  // namespace cordma::detail
