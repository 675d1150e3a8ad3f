// The life of channels, ids and their queue pairs, and the delivery of events.
#include "tests/stand_in/cm_id.hpp"

#include <memory>
#include <utility>

#include "tests/stand_in/cm_addresses.hpp"
#include "tests/stand_in/cm_handshake.hpp"
#include "tests/stand_in/failure.hpp"

using namespace stand_in;

namespace {

// A request counts against its listener.
cm_id& owner_of(const rdma_cm_event& event) {
  return id_of(event.listen_id != nullptr ? event.listen_id : event.id);
}

std::vector<cm_event> withdraw_events(cm_id& id) {
  return id.events().withdraw([&](const cm_event& each) { return &owner_of(each) == &id; });
}

}  // namespace

rdma_event_channel* rdma_create_event_channel() {
  auto made = std::make_unique<cm_channel>();
  made->fd = made->events.descriptor();
  return made->fd < 0 ? nullptr : made.release();
}

void rdma_destroy_event_channel(rdma_event_channel* channel) {
  const device_lock held;
  delete static_cast<cm_channel*>(channel);
}

int rdma_create_id(rdma_event_channel* channel, rdma_cm_id** out, void* context,
                   rdma_port_space space) {
  if (channel == nullptr || space != RDMA_PS_TCP) return minus_one_with(EOPNOTSUPP);
  *out = new cm_id{{.channel = channel, .context = context, .ps = space, .qp_type = IBV_QPT_RC}};
  return 0;
}

int rdma_destroy_id(rdma_cm_id* native) {
  device_lock held;
  cm_id& id = id_of(native);
  release_port(id);
  leave_peer(id);
  for (const cm_event& unseen : withdraw_events(id)) {
    if (unseen.event != RDMA_CM_EVENT_CONNECT_REQUEST) continue;
    leave_peer(id_of(unseen.id));
    delete &id_of(unseen.id);
  }
  id.debt.await_settlement(held);
  delete &id;
  return 0;
}

int rdma_migrate_id(rdma_cm_id* native, rdma_event_channel* channel) {
  if (channel == nullptr) return minus_one_with(EOPNOTSUPP);
  device_lock held;
  cm_id& id = id_of(native);
  const std::vector<cm_event> unseen = withdraw_events(id);
  id.channel = channel;
  for (const cm_event& each : unseen) id.events().push(each);
  id.debt.await_settlement(held);
  return 0;
}

// With no clock, the timeout has nothing to change.
int rdma_set_option(rdma_cm_id*, int level, int name, void*, std::size_t size) {
  if (level != RDMA_OPTION_ID || name != RDMA_OPTION_ID_ACK_TIMEOUT) return minus_one_with(ENOSYS);
  return size == 1 ? 0 : minus_one_with(EINVAL);
}

int rdma_create_qp(rdma_cm_id* id, ibv_pd* domain, ibv_qp_init_attr* wanted) {
  const device_lock held;
  if (id->qp != nullptr || domain == nullptr || domain->context != id->verbs) {
    return minus_one_with(EINVAL);
  }
  id->qp = queue_pair::create(*domain, *wanted);
  return id->qp != nullptr ? 0 : -1;
}

void rdma_destroy_qp(rdma_cm_id* id) {
  device_lock held;
  static_cast<queue_pair*>(std::exchange(id->qp, nullptr))->destroy(held);
}

int rdma_get_cm_event(rdma_event_channel* channel, rdma_cm_event** out) {
  device_lock held;
  const auto oldest = static_cast<cm_channel*>(channel)->events.take(held);
  if (!oldest) return -1;
  auto* event = new cm_event(*oldest);
  rdma_conn_param& offer = event->param.conn;
  if (offer.private_data_len != 0) offer.private_data = event->private_data.data();
  owner_of(*event).debt.incur();
  act_on(*event);
  *out = event;
  return 0;
}

int rdma_ack_cm_event(rdma_cm_event* event) {
  const device_lock held;
  owner_of(*event).debt.acknowledge(1);
  delete static_cast<cm_event*>(event);
  return 0;
}
