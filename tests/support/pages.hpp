// What the kernel says of the page under a byte.
#pragma once

#include <cstddef>
#include <string>

namespace test {

int node_of(const std::byte* place);
int preferred_node_of(const std::byte* place);  // -1 without such a policy
// A field of its mapping in /proc/self/smaps, such as "KernelPageSize:".
std::size_t mapping_kib(const std::byte* place, const std::string& field);

}  // namespace test
