#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <cordma/lib/transport/transport.hpp>

namespace cordma::detail {

// The transports of one context, the preferred one first. Only its strand adds, but any thread may
// read with no lock, since each addition makes a new version of the list and keeps the old ones.
class transport_list : immovable {
 public:
  // `allowed` is context_options::transports.
  explicit transport_list(std::string_view allowed);

  std::span<transport* const> all() const { return *current_.load(std::memory_order_acquire); }
  // The first that is added is the last resort, and the others follow their order. One whose scheme
  // is served already is dropped.
  void add(std::unique_ptr<transport> added);

  // Those for an address with that scheme, or for a plain one if it is empty.
  result<std::vector<transport*>> serving(std::string_view scheme) const;
  // Whether a plain address may use the scheme.
  bool allows(std::string_view scheme) const;
  std::span<const std::string> allowed() const { return allowed_; }  // empty if all are

 private:
  std::vector<std::string> allowed_;
  error problem_;  // with `allowed`
  std::vector<std::unique_ptr<transport>> owned_;
  std::list<std::vector<transport*>> versions_{1};
  std::atomic<const std::vector<transport*>*> current_ = &versions_.back();
};

}  // namespace cordma::detail
