#pragma once

#include <algorithm>
#include <atomic>
#include <list>
#include <memory>
#include <span>
#include <vector>

#include <cordma/lib/transport/transport.hpp>

namespace cordma::detail {

// The transports of one context, the preferred one first. Only its strand adds, but any thread may
// read with no lock, since each addition makes a new version of the list and keeps the old ones.
class transport_list : immovable {
 public:
  std::span<transport* const> all() const { return *current_.load(std::memory_order_acquire); }

  // Appends the transport, unless another already serves its scheme.
  void add(std::unique_ptr<transport> added) {
    const auto is_alike = [&](const transport* each) { return each->serves(added->scheme()); };
    if (std::ranges::any_of(all(), is_alike)) return;
    versions_.emplace_back(versions_.back()).push_back(added.get());
    owned_.push_back(std::move(added));
    current_.store(&versions_.back(), std::memory_order_release);
  }

 private:
  std::vector<std::unique_ptr<transport>> owned_;
  std::list<std::vector<transport*>> versions_{1};
  std::atomic<const std::vector<transport*>*> current_ = &versions_.back();
};

}  // namespace cordma::detail
