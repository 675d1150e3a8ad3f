#pragma once

#include <boost/circular_buffer.hpp>

#include <cstddef>
#include <utility>

#include <cordma/lib/memory/buffer_cache.hpp>

namespace cordma::detail::wire {

// A bounded queue that has no memory while it is empty.
template <class T>
class cached_queue {
 public:
  cached_queue(buffer_cache& cache, std::size_t depth)
      : items_(buffer_cache::allocator<T>{&cache}), depth_(depth) {}

  bool empty() const { return items_.empty(); }
  bool full() const { return items_.size() == depth_; }
  std::size_t size() const { return items_.size(); }
  T& operator[](std::size_t index) { return items_[index]; }
  const T& operator[](std::size_t index) const { return items_[index]; }
  T& front() { return items_.front(); }

  void push_back(T item) {
    if (items_.empty()) items_.set_capacity(depth_);
    items_.push_back(std::move(item));
  }
  void pop_front() {
    items_.pop_front();
    if (items_.empty()) items_.set_capacity(0);
  }

 private:
  boost::circular_buffer<T, buffer_cache::allocator<T>> items_;
  std::size_t depth_;
};

}  // namespace cordma::detail::wire
