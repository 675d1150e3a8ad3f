// Every context of the process, so that a buffer can find those that must let go of it.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include <cordma/lib/memory/slice.hpp>

namespace cordma::detail {

class context_state;

// Both from any thread. The first sets its bit in extent::users, which beyond 64 contexts is
// shared.
void enrol(const std::shared_ptr<context_state>& context, std::uint64_t& bit);
std::vector<std::shared_ptr<context_state>> possible_users_of(const extent& memory);

}  // namespace cordma::detail
