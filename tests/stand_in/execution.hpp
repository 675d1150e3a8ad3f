#pragma once

#include <infiniband/verbs.h>

#include <optional>

#include "tests/stand_in/queue_pair.hpp"
#include "tests/stand_in/requests.hpp"

namespace stand_in {

// Checks one request and moves its data, with all that follows for the responder, which is null if
// it does not answer. Gives the requester's status, or nothing if the request must wait.
std::optional<ibv_wc_status> execute(const send_request& request, const queue_pair& requester,
                                     queue_pair* responder);

}  // namespace stand_in
