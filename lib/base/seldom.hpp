#pragma once

#include <memory>
#include <utility>

namespace cordma::detail {

// An optional value that is mostly absent. All but the test for that is out of line, so that its
// owner is cheap to move and destroy wherever the compiler's inlining budget stands.
template <class T>
class seldom {
 public:
  seldom() {}
  [[gnu::always_inline]] seldom(seldom&& other) noexcept {
    if (other.present_) [[unlikely]] {
      take_from(other);
    }
  }
  [[gnu::always_inline]] ~seldom() {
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
  [[gnu::noinline]] void take_from(seldom& other) { emplace(std::move(other.value_)); }
  [[gnu::noinline]] void destroy() { value_.~T(); }

  bool present_ = false;
  union {
    T value_;
  };
};

}  // namespace cordma::detail
