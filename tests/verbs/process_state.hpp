// What the kernel holds for this process.
#pragma once

#include <sys/resource.h>

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

namespace test {

std::vector<int> open_descriptors();

// How many `rdma resource` lists of a kind, such as "qp".
std::size_t kernel_objects(const std::string& kind);

// The counts of descriptors and of each kind of object, as text to compare.
std::string holdings();

void set_soft_limit(int resource, rlim_t value);

// Runs the body in a forked copy of this process, and gives its exit status: 1 if it throws.
int run_forked(const std::function<void()>& body);

}  // namespace test
