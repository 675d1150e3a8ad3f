// Connecting, accepting, rejecting and disconnecting.
#pragma once

#include "tests/stand_in/cm_id.hpp"

namespace stand_in {

// What librdmacm does when its program takes that event. It may turn it into another.
void act_on(cm_event& event);
// Tells the peer what the kernel would, when the id is destroyed.
void leave_peer(cm_id& id);
// On iWARP this ends the connection.
void on_halt(cm_id& id);
// On iWARP both sleep while a connect has no answer, as destroying an id or its queue pair does.
void await_answer(const cm_id& id, device_lock& held);
void part_from_id(queue_pair& pair, device_lock& held);

}  // namespace stand_in
