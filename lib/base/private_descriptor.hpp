// Descriptors that a forked child must not hold open.
#pragma once

#include <memory>
#include <utility>

#include <cordma/lib/base/file_descriptor.hpp>
#include <cordma/lib/base/immovable.hpp>
#include <cordma/lib/base/list.hpp>

namespace cordma::detail {

// While this lives, a forked child gets /dev/null in place of the descriptor. A peer detects our
// death when such a descriptor closes, and a copy in a child would delay that.
class kept_from_children : public list_hook<kept_from_children>, immovable {
 public:
  explicit kept_from_children(int fd);
  ~kept_from_children();

 private:
  friend struct fork_handlers;
  int fd_;
};

// A file_descriptor that is kept from children.
class private_descriptor {
 public:
  private_descriptor() = default;
  explicit private_descriptor(file_descriptor owned)
      : file_(std::move(owned)),
        kept_(file_ ? std::make_unique<kept_from_children>(file_.get()) : nullptr) {}
  private_descriptor(private_descriptor&&) noexcept = default;
  // Swaps, so that the old number leaves the fork handler's list before it is closed.
  private_descriptor& operator=(private_descriptor other) noexcept {
    std::swap(file_, other.file_);
    kept_.swap(other.kept_);
    return *this;
  }

  int get() const { return file_.get(); }
  explicit operator bool() const { return static_cast<bool>(file_); }

 private:
  file_descriptor file_;
  std::unique_ptr<kept_from_children> kept_;
};

}  // namespace cordma::detail
