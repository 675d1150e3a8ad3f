// Binding, listening and resolving.
#pragma once

#include "tests/stand_in/cm_id.hpp"

namespace stand_in {

// The id that listens at that id's destination, or null.
cm_id* listener_for(const cm_id& client);
void release_port(const cm_id& id);

}  // namespace stand_in
