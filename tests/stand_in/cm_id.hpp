// An rdmacm id, and the channel of its events.
#pragma once

#include <rdma/rdma_cma.h>

#include <array>
#include <cstddef>
#include <utility>
#include <vector>

#include "tests/stand_in/events.hpp"
#include "tests/stand_in/queue_pair.hpp"
#include "tests/stand_in/script.hpp"

namespace stand_in {

// The sizes of the private data on RoCE. The receiver always gets the whole field.
inline constexpr std::uint8_t connect_data_size = 56;
inline constexpr std::uint8_t accept_data_size = 196;
inline constexpr std::uint8_t reject_data_size = 148;
inline constexpr std::uint8_t iwarp_data_size = 252;  // for each, with no padding

struct cm_event : rdma_cm_event {
  std::array<std::byte, iwarp_data_size> private_data{};
};

struct cm_channel : rdma_event_channel {
  event_queue<cm_event> events;
};

enum class cm_phase {
  idle,
  bound,
  listening,
  address_resolved,
  route_resolved,
  connecting,  // until it takes the answer from its channel
  answered,    // until the program has readied its own queue pair
  requested,   // The passive side starts here.
  accepted,
  connected,
  disconnected,  // It has been told so.
  rejected,
};

struct cm_id : rdma_cm_id {
  event_queue<cm_event>& events() { return static_cast<cm_channel*>(channel)->events; }
  queue_pair* pair() const { return made_pair; }

  void tell(cm_event event) {
    event.id = this;
    events().push(event);
  }

  // Unless the script holds that stage.
  void tell(const cm_event& event, stage of);
  void let_through(stage what);

  cm_phase phase = cm_phase::idle;
  cm_id* peer = nullptr;
  queue_pair* made_pair = nullptr;  // It stays when the program detaches it from `qp`.
  std::uint8_t agreed_reads = 0;
  event_debt debt;
  std::vector<std::pair<stage, cm_event>> held_back;
};

inline cm_id& id_of(rdma_cm_id* native) { return *static_cast<cm_id*>(native); }

}  // namespace stand_in
