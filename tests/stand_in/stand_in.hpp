// An RDMA device in this process. A program that links it gets its definitions of the libibverbs
// and librdmacm functions in place of the shared libraries'.
//
// By default it has no clock and no thread: a request is carried out by the call that makes that
// possible. script.hpp and lag.hpp change that. A request to a queue pair that has failed or is
// gone waits until its own is halted, where a real device would give up after some seconds.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>

namespace stand_in {

// The device's addresses. They are reserved for documentation, and no socket is opened on them.
inline constexpr const char* ipv4_address = "198.51.100.1";
inline constexpr const char* ipv6_address = "2001:db8::1";

struct counts {
  std::uint64_t send_posts = 0;          // calls of ibv_post_send
  std::uint64_t completion_entries = 0;  // of both queues, polled or not
  std::uint64_t not_carried_out = 0;     // requests of the send queue, now; like the next
  std::uint64_t not_reported = 0;        // carried out, but their completion trails
};

counts counts_of(ibv_qp& pair);

}  // namespace stand_in
