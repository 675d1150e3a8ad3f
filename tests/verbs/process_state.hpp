// What the kernel holds for this process.
#pragma once

#include <cstddef>
#include <string>

#include "tests/support/process.hpp"

namespace test {

// How many `rdma resource` lists of a kind, such as "qp".
std::size_t kernel_objects(const std::string& kind);

std::size_t pinned_kib();

// The counts of descriptors and of each kind of object, as text to compare.
std::string holdings();

}  // namespace test
