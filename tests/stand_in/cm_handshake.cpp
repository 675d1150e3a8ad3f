#include "tests/stand_in/cm_handshake.hpp"

#include <algorithm>
#include <utility>

#include "tests/stand_in/cm_addresses.hpp"
#include "tests/stand_in/device.hpp"
#include "tests/stand_in/failure.hpp"

namespace stand_in {
namespace {

// Reasons for a rejection.
constexpr int nobody_listens = 8;
constexpr int program_refused = 28;

bool fits(const rdma_conn_param& offer, std::uint8_t data_size) {
  return offer.private_data_len <= data_size &&
         std::max(offer.initiator_depth, offer.responder_resources) <=
             the_device().offers.max_read_depth;
}

// The offer as its receiver sees it: the data padded, and the two depths swapped.
cm_event carrying(rdma_cm_event_type type, const rdma_conn_param& offer, std::uint8_t data_size) {
  cm_event event{{.event = type}};
  std::copy_n(static_cast<const std::byte*>(offer.private_data), offer.private_data_len,
              event.private_data.begin());
  event.param.conn = {.private_data_len = data_size,
                      .responder_resources = offer.initiator_depth,
                      .initiator_depth = offer.responder_resources};
  return event;
}

// An id that was not accepted yet gets no event; its accept fails.
void tell_of_rejection(cm_id& id, int reason, const rdma_conn_param& data = {}) {
  id.peer = nullptr;
  if (std::exchange(id.phase, cm_phase::rejected) == cm_phase::requested) return;
  cm_event event = carrying(RDMA_CM_EVENT_REJECTED, data, reject_data_size);
  event.status = reason;
  id.tell(event);
}

// It leaves the queue pair running: each side must disconnect for itself.
void tell_of_disconnection(cm_id& id) {
  if (std::exchange(id.phase, cm_phase::disconnected) == cm_phase::connected) {
    id.tell({{.event = RDMA_CM_EVENT_DISCONNECTED}});
  }
}

bool was_established(const cm_id& id) {
  return id.phase == cm_phase::connected || id.phase == cm_phase::disconnected;
}

void complete_handshake(cm_id& client, cm_event& answer) {
  if (client.peer == nullptr || client.pair() == nullptr) {
    answer.event = RDMA_CM_EVENT_CONNECT_ERROR;
    answer.status = -EINVAL;
    return;
  }
  client.phase = client.peer->phase = cm_phase::connected;
  client.pair()->make_ready();
  client.peer->tell({{.event = RDMA_CM_EVENT_ESTABLISHED}});
}

}  // namespace

void act_on(cm_event& event) {
  cm_id& id = id_of(event.id);
  if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST) {
    id.channel = event.listen_id->channel;
    id.context = event.listen_id->context;
  } else if (event.event == RDMA_CM_EVENT_ESTABLISHED && !was_established(id)) {
    complete_handshake(id, event);
  } else if (event.event == RDMA_CM_EVENT_REJECTED && id.pair() != nullptr) {
    id.pair()->halt();
  }
}

void leave_peer(cm_id& id) {
  cm_id* peer = std::exchange(id.peer, nullptr);
  if (peer == nullptr) return;
  peer->peer = nullptr;
  was_established(id) ? tell_of_disconnection(*peer) : tell_of_rejection(*peer, program_refused);
}

}  // namespace stand_in

using namespace stand_in;

int rdma_connect(rdma_cm_id* native, rdma_conn_param* offer) {
  const device_lock held;
  cm_id& client = id_of(native);
  if (client.phase != cm_phase::route_resolved || client.pair() == nullptr || offer == nullptr ||
      !fits(*offer, connect_data_size)) {
    return minus_one_with(EINVAL);
  }
  client.phase = cm_phase::connecting;
  cm_id* listener = listener_for(client);
  if (listener == nullptr) {
    tell_of_rejection(client, nobody_listens);
    return 0;
  }
  auto* server = new cm_id{
      {.verbs = client.verbs, .ps = client.ps, .port_num = client.port_num, .qp_type = IBV_QPT_RC},
      cm_phase::requested,
      &client};
  server->route.addr.src_storage = client.route.addr.dst_storage;
  server->route.addr.dst_storage = client.route.addr.src_storage;
  client.peer = server;
  cm_event request = carrying(RDMA_CM_EVENT_CONNECT_REQUEST, *offer, connect_data_size);
  request.id = server;
  request.listen_id = listener;
  listener->events().push(request);
  return 0;
}

int rdma_accept(rdma_cm_id* native, rdma_conn_param* offer) {
  const device_lock held;
  cm_id& server = id_of(native);
  if (server.phase != cm_phase::requested || server.pair() == nullptr || offer == nullptr ||
      !fits(*offer, accept_data_size)) {
    return minus_one_with(EINVAL);
  }
  server.phase = cm_phase::accepted;
  if (queue_pair* other = server.peer->pair()) server.pair()->pair_with(*other);
  server.pair()->make_ready();
  server.peer->tell(carrying(RDMA_CM_EVENT_ESTABLISHED, *offer, accept_data_size));
  return 0;
}

int rdma_reject(rdma_cm_id* native, const void* data, std::uint8_t size) {
  const device_lock held;
  cm_id& server = id_of(native);
  if (server.phase != cm_phase::requested || size > reject_data_size) return minus_one_with(EINVAL);
  server.phase = cm_phase::rejected;
  tell_of_rejection(*std::exchange(server.peer, nullptr), program_refused,
                    {.private_data = data, .private_data_len = size});
  return 0;
}

// No step of a handshake is lost here, so one whose data has arrived is complete.
int rdma_notify(rdma_cm_id* id, ibv_event_type) {
  const device_lock held;
  return minus_one_with(was_established(id_of(id)) ? EISCONN : EINVAL);
}

int rdma_disconnect(rdma_cm_id* native) {
  const device_lock held;
  cm_id& id = id_of(native);
  if (id.pair() != nullptr) id.pair()->halt();
  if (!was_established(id)) return minus_one_with(EINVAL);
  if (id.peer != nullptr) tell_of_disconnection(*id.peer);
  return 0;
}
