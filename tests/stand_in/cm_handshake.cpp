#include "tests/stand_in/cm_handshake.hpp"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <utility>

#include "tests/stand_in/census.hpp"
#include "tests/stand_in/cm_addresses.hpp"
#include "tests/stand_in/device.hpp"
#include "tests/stand_in/failure.hpp"
#include "tests/stand_in/script_state.hpp"

namespace stand_in {
namespace {

// Reasons for a rejection.
constexpr int nobody_listens = 8;
constexpr int program_refused = 28;

bool fits(const rdma_conn_param& offer, std::uint8_t data_size) {
  return offer.private_data_len <= (the_device().offers.is_iwarp ? iwarp_data_size : data_size) &&
         offer.initiator_depth <= the_device().offers.max_reads_issued &&
         offer.responder_resources <= the_device().offers.max_reads_served;
}

bool on_iwarp() { return the_device().offers.is_iwarp; }

std::condition_variable_any& answers() {
  static auto* const instance = new std::condition_variable_any;  // It must outlive static objects.
  return *instance;
}

// There the kernel halts the queue pair, so its flush entries come before the event.
void halt_on_iwarp(cm_id& id) {
  if (on_iwarp() && id.pair() != nullptr) id.pair()->halt();
}

// The offer as its receiver sees it: the data padded but on iWARP, and the two depths swapped.
cm_event carrying(rdma_cm_event_type type, const rdma_conn_param& offer, std::uint8_t data_size) {
  cm_event event{{.event = type}};
  std::copy_n(static_cast<const std::byte*>(offer.private_data), offer.private_data_len,
              event.private_data.begin());
  event.param.conn = {.private_data_len = on_iwarp() ? offer.private_data_len : data_size,
                      .responder_resources = offer.initiator_depth,
                      .initiator_depth = offer.responder_resources};
  const capabilities& offers = the_device().offers;
  const bool is_request = type == RDMA_CM_EVENT_CONNECT_REQUEST;
  if (is_request ? offers.hides_responder_resources_from_server : offers.hides_depths_from_client) {
    event.param.conn.responder_resources = 0;
    if (!is_request) event.param.conn.initiator_depth = 0;
  }
  return event;
}

// An id that was not accepted yet gets no event; its accept fails.
void tell_of_rejection(cm_id& id, int reason, const rdma_conn_param& data = {}) {
  id.peer = nullptr;
  answers().notify_all();
  if (std::exchange(id.phase, cm_phase::rejected) == cm_phase::requested) return;
  cm_event event = carrying(RDMA_CM_EVENT_REJECTED, data, reject_data_size);
  event.status = reason;
  if (on_iwarp()) event.status = reason == nobody_listens ? -ECONNREFUSED : -ECONNRESET;
  halt_on_iwarp(id);
  id.tell(event, stage::answers);
}

// But on iWARP it leaves the queue pair running: each side must disconnect for itself.
void tell_of_disconnection(cm_id& id) {
  if (std::exchange(id.phase, cm_phase::disconnected) == cm_phase::connected) {
    halt_on_iwarp(id);
    id.tell({{.event = RDMA_CM_EVENT_DISCONNECTED}}, stage::disconnections);
  }
}

bool was_established(const cm_id& id) {
  return id.phase == cm_phase::connected || id.phase == cm_phase::disconnected;
}

bool complete_handshake(cm_id& client) {
  if (client.peer == nullptr || client.pair() == nullptr) return false;
  if (!on_iwarp() && !client.pair()->has_short_timer) note(&history::late_timers);
  client.phase = client.peer->phase = cm_phase::connected;
  answers().notify_all();
  client.pair()->make_ready(client.agreed_reads);
  client.peer->tell({{.event = RDMA_CM_EVENT_ESTABLISHED}}, stage::confirmations);
  return true;
}

}  // namespace

void act_on(cm_event& event) {
  cm_id& id = id_of(event.id);
  if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST) {
    id.channel = event.listen_id->channel;
    id.context = event.listen_id->context;
  } else if (event.event == RDMA_CM_EVENT_ESTABLISHED && !was_established(id)) {
    if (id.qp == nullptr) {
      event.event = RDMA_CM_EVENT_CONNECT_RESPONSE;
      if (id.phase == cm_phase::connecting) id.phase = cm_phase::answered;
    } else if (!complete_handshake(id)) {
      event.event = RDMA_CM_EVENT_CONNECT_ERROR;
      event.status = -EINVAL;
    }
  } else if (event.event == RDMA_CM_EVENT_REJECTED && id.qp != nullptr) {
    id.pair()->halt();
  }
}

void leave_peer(cm_id& id) {
  cm_id* peer = std::exchange(id.peer, nullptr);
  if (peer == nullptr) return;
  peer->peer = nullptr;
  was_established(id) ? tell_of_disconnection(*peer) : tell_of_rejection(*peer, program_refused);
}

void on_halt(cm_id& id) {
  if (!on_iwarp() || id.phase != cm_phase::connected) return;
  tell_of_disconnection(id);
  if (id.peer != nullptr) tell_of_disconnection(*id.peer);
}

void await_answer(const cm_id& id, device_lock& held) {
  constexpr std::chrono::seconds drivers_limit{10};
  if (!on_iwarp()) return;
  answers().wait_for(held, drivers_limit, [&] { return id.phase != cm_phase::connecting; });
}

void part_from_id(queue_pair& pair, device_lock& held) {
  await_answer(*pair.owner, held);
  on_halt(*pair.owner);
  std::exchange(pair.owner, nullptr)->made_pair = nullptr;
}

}  // namespace stand_in

using namespace stand_in;

int rdma_connect(rdma_cm_id* native, rdma_conn_param* offer) {
  device_lock held;
  if (const int number = scripted_failure(held, "rdma_connect")) return minus_one_with(number);
  cm_id& client = id_of(native);
  if (client.phase != cm_phase::route_resolved || client.pair() == nullptr || offer == nullptr ||
      (client.qp == nullptr && offer->qp_num != client.pair()->qp_num) ||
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
  client.peer = enrol(object::id, server);
  cm_event request = carrying(RDMA_CM_EVENT_CONNECT_REQUEST, *offer, connect_data_size);
  if (the_script != nullptr && the_script->cuts_private_data) {
    request.param.conn.private_data_len = connect_data_size;
  }
  request.id = server;
  request.listen_id = listener;
  listener->events().push(request);
  return 0;
}

int rdma_accept(rdma_cm_id* native, rdma_conn_param* offer) {
  device_lock held;
  if (const int number = scripted_failure(held, "rdma_accept")) return minus_one_with(number);
  cm_id& server = id_of(native);
  if (server.phase != cm_phase::requested || server.qp == nullptr || offer == nullptr ||
      !fits(*offer, accept_data_size)) {
    return minus_one_with(EINVAL);
  }
  server.phase = cm_phase::accepted;
  if (queue_pair* other = server.peer->pair()) server.pair()->pair_with(*other);
  server.pair()->make_ready(offer->initiator_depth);
  cm_event answer = carrying(RDMA_CM_EVENT_ESTABLISHED, *offer, accept_data_size);
  cm_id& client = *server.peer;
  client.agreed_reads = offer->responder_resources;
  if (on_iwarp()) complete_handshake(client);
  client.tell(answer, stage::answers);
  if (on_iwarp() && client.pair()->state == IBV_QPS_ERR) on_halt(client);
  return 0;
}

int rdma_reject(rdma_cm_id* native, const void* data, std::uint8_t size) {
  device_lock held;
  if (const int number = scripted_failure(held, "rdma_reject")) return minus_one_with(number);
  cm_id& server = id_of(native);
  if (server.phase != cm_phase::requested || size > reject_data_size) return minus_one_with(EINVAL);
  server.phase = cm_phase::rejected;
  tell_of_rejection(*std::exchange(server.peer, nullptr), program_refused,
                    {.private_data = data, .private_data_len = size});
  return 0;
}

int rdma_init_qp_attr(rdma_cm_id* native, ibv_qp_attr* attributes, int* mask) {
  const device_lock held;
  *attributes = {.qp_state = attributes->qp_state, .max_rd_atomic = id_of(native).agreed_reads};
  *mask = IBV_QP_STATE | (attributes->qp_state == IBV_QPS_RTR ? IBV_QP_MIN_RNR_TIMER : 0);
  return 0;
}

int rdma_establish(rdma_cm_id* native) {
  device_lock held;
  if (const int number = scripted_failure(held, "rdma_establish")) return minus_one_with(number);
  cm_id& client = id_of(native);
  const bool is_ready = client.phase == cm_phase::answered && client.qp == nullptr &&
                        client.pair()->state == IBV_QPS_RTS;
  return is_ready && complete_handshake(client) ? 0 : minus_one_with(EINVAL);
}

int rdma_notify(rdma_cm_id* id, ibv_event_type) {
  device_lock held;
  if (const int number = scripted_failure(held, "rdma_notify")) return minus_one_with(number);
  cm_id& server = id_of(id);
  const std::size_t kept = server.held_back.size();
  server.let_through(stage::confirmations);
  if (server.held_back.size() != kept) return 0;
  return minus_one_with(was_established(server) ? EISCONN : EINVAL);
}

int rdma_disconnect(rdma_cm_id* native) {
  device_lock held;
  if (const int number = scripted_failure(held, "rdma_disconnect")) return minus_one_with(number);
  cm_id& id = id_of(native);
  if (id.qp != nullptr) id.pair()->halt();
  if (!was_established(id)) return minus_one_with(EINVAL);
  if (id.peer != nullptr) tell_of_disconnection(*id.peer);
  return 0;
}
