#pragma once

#include <array>
#include <limits>

#include <cordma/lib/base/immovable.hpp>
#include <cordma/lib/memory/placement.hpp>

namespace cordma::detail {

// While it lives, what the kernel allocates for this thread comes from that node, if it can. That
// is the only way to place memory which the kernel owns.
class node_preference : immovable {
 public:
  explicit node_preference(int node);
  ~node_preference();

 private:
  static constexpr int word_bits = std::numeric_limits<unsigned long>::digits;
  using node_set = std::array<unsigned long, most_nodes / word_bits>;

  bool changed_ = false;
  int earlier_mode_ = 0;
  node_set earlier_nodes_{};
};

}  // namespace cordma::detail
