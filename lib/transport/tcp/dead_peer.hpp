// When a TCP peer counts as lost. Its kernel sends the acknowledgements, so a peer whose program is
// merely busy or stopped never does.
#pragma once

#include <algorithm>
#include <chrono>

namespace cordma::detail::tcp {

// The kernel probes an idle socket after `quiet_time`, and then once a second, this many times.
inline constexpr int keepalive_probes = 3;

constexpr std::chrono::seconds quiet_time(std::chrono::milliseconds keepalive) {
  constexpr std::chrono::milliseconds longest = std::chrono::seconds(32767);  // the kernel's limit
  return std::chrono::ceil<std::chrono::seconds>(std::min(keepalive, longest));
}

struct socket_state {
  std::chrono::milliseconds silence;  // since anything came
  bool awaits_answer;
};

// The same limit for a socket with unacknowledged bytes, which the kernel does not probe. Its
// TCP_USER_TIMEOUT would also end a connection to a stopped peer whose socket is full.
constexpr bool is_lost(socket_state now, std::chrono::milliseconds keepalive) {
  return keepalive.count() != 0 && now.awaits_answer &&
         now.silence >= quiet_time(keepalive) + std::chrono::seconds(keepalive_probes);
}

}  // namespace cordma::detail::tcp
