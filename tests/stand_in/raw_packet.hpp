// Raw packet queue pairs and flow rules, by ibv_modify_qp(3) and ibv_create_flow(3).
#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <span>
#include <vector>

#include "tests/stand_in/requests.hpp"

namespace stand_in {

// For scripts. A frame comes in from the wire.
enum class frame_fate { unmatched, no_receive, taken };
frame_fate receive_frame(std::span<const std::byte> frame);
// Those that went out since the last call.
std::vector<std::vector<std::byte>> take_sent_frames();
// That of the only flow rule.
ibv_qp& steered_pair();

// For the rest of the stand-in.
int step_raw_pair(ibv_qp& pair, const ibv_qp_attr& next, int mask);
ibv_wc_status transmit(const send_request& request, const ibv_qp& sender);
ibv_flow* create_flow(ibv_qp* pair, ibv_flow_attr* rule);
int destroy_flow(ibv_flow* rule);

}  // namespace stand_in
