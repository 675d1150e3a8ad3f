#pragma once

#include <linux/filter.h>

#include <vector>

#include <cordma/lib/ethernet/steering.hpp>

namespace cordma::detail {

// A classic BPF program that passes, whole, the incoming frames which match the rule. The kernel
// has taken a VLAN tag off before it runs.
std::vector<sock_filter> filter_for(const steering& rule);

}  // namespace cordma::detail
