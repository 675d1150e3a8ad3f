// Connecting, accepting, rejecting and disconnecting.
#pragma once

#include "tests/stand_in/cm_id.hpp"

namespace stand_in {

// What librdmacm does when its program takes that event. It may turn it into another.
void act_on(cm_event& event);
// Tells the peer what the kernel would, when the id is destroyed.
void leave_peer(cm_id& id);

}  // namespace stand_in
