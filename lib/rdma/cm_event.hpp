#pragma once

#include <rdma/rdma_cma.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <cordma/lib/error/error.hpp>
#include <cordma/lib/rdma/cm_id.hpp>

namespace cordma::detail {

// A copy of an event that was acknowledged already, so its handler may destroy the id.
struct cm_event {
  rdma_cm_event_type type;
  int status = 0;
  cm_handler* handler = nullptr;  // for a request, the listener's
  cm_id request;                  // the new id that comes with a request
  std::vector<std::byte> private_data;
  std::uint8_t reads_issued = 0;  // the most that the peer allows, seen from our side
  std::uint8_t reads_served = 0;
  int channel_errno = 0;  // if it stands for the failure of its channel
};

std::string name_and_status(const cm_event& event);
error client_gave_up(std::string_view sign);

// Why the event ends its connection, or no error if it does not.
error failure_in(const cm_event& event);

}  // namespace cordma::detail
