#include <numaif.h>

#include <cordma/lib/memory/node_preference.hpp>

namespace cordma::detail {

node_preference::node_preference(int node) {
  if (node < 0 || node >= most_nodes) return;
  node_set nodes{};
  nodes[node / word_bits] = 1UL << node % word_bits;
  changed_ =
      ::get_mempolicy(&earlier_mode_, earlier_nodes_.data(), most_nodes + 1, nullptr, 0) == 0 &&
      ::set_mempolicy(MPOL_PREFERRED, nodes.data(), most_nodes + 1) == 0;
}

node_preference::~node_preference() {
  if (changed_) ::set_mempolicy(earlier_mode_, earlier_nodes_.data(), most_nodes + 1);
}

}  // namespace cordma::detail
