#pragma once

#include <functional>

namespace cordma::detail {

// A function bound to its object. Unlike std::function it is trivial to make and to drop.
class callback {
 public:
  callback() = default;

  template <auto Function, class Object>
  static callback to(Object* object) {
    return {[](void* self) { std::invoke(Function, static_cast<Object*>(self)); }, object};
  }

  static callback nothing() {
    return {[](void*) {}, nullptr};
  }

  explicit operator bool() const { return function_ != nullptr; }
  void operator()() const { function_(object_); }

 private:
  callback(void (*function)(void*), void* object) : function_(function), object_(object) {}

  void (*function_)(void*) = nullptr;
  void* object_ = nullptr;
};

}  // namespace cordma::detail
