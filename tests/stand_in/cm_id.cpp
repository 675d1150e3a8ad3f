// The life of channels, ids and their queue pairs, and the delivery of events.
#include "tests/stand_in/cm_id.hpp"

#include <memory>
#include <utility>

#include "tests/stand_in/census.hpp"
#include "tests/stand_in/cm_addresses.hpp"
#include "tests/stand_in/cm_handshake.hpp"
#include "tests/stand_in/failure.hpp"
#include "tests/stand_in/script_state.hpp"

using namespace stand_in;

namespace {

// A request counts against its listener.
cm_id& owner_of(const rdma_cm_event& event) {
  return id_of(event.listen_id != nullptr ? event.listen_id : event.id);
}

std::vector<cm_event> withdraw_events(cm_id& id) {
  return id.events().withdraw([&](const cm_event& each) { return &owner_of(each) == &id; });
}

void replace_if_scripted(cm_event& event) {
  note(&history::events_taken);
  if (the_script == nullptr || event.listen_id != nullptr) return;
  auto& other = the_script->other_event;
  if (!other || other->after-- != 0) return;
  event = {{.id = event.id, .event = other->type, .status = other->status}};
  other.reset();
  note(&history::events_replaced);
}

void destroy(cm_id& id) {
  if (id.pair() != nullptr) id.pair()->owner = nullptr;
  strike_off(object::id, &id);
  delete &id;
}

}  // namespace

void cm_id::tell(const cm_event& event, stage of) {
  if (!is_held(of)) return tell(event);
  held_back.emplace_back(of, event);
  note(&history::events_held);
}

void cm_id::let_through(stage what) {
  for (const auto& [of, event] : held_back) {
    if (of == what) tell(event);
  }
  std::erase_if(held_back, [&](const auto& each) { return each.first == what; });
}

rdma_event_channel* rdma_create_event_channel() {
  device_lock held;
  if (const int number = scripted_failure(held, "rdma_create_event_channel"))
    return null_with(number);
  auto made = std::make_unique<cm_channel>();
  made->fd = made->events.descriptor();
  return made->fd < 0 ? nullptr : enrol(object::event_channel, made.release());
}

void rdma_destroy_event_channel(rdma_event_channel* channel) {
  const device_lock held;
  strike_off(object::event_channel, static_cast<cm_channel*>(channel));
  delete static_cast<cm_channel*>(channel);
}

int rdma_create_id(rdma_event_channel* channel, rdma_cm_id** out, void* context,
                   rdma_port_space space) {
  device_lock held;
  if (const int number = scripted_failure(held, "rdma_create_id")) return minus_one_with(number);
  if (channel == nullptr || space != RDMA_PS_TCP) return minus_one_with(EOPNOTSUPP);
  *out = enrol(
      object::id,
      new cm_id{{.channel = channel, .context = context, .ps = space, .qp_type = IBV_QPT_RC}});
  return 0;
}

int rdma_destroy_id(rdma_cm_id* native) {
  device_lock held;
  cm_id& id = id_of(native);
  await_answer(id, held);
  release_port(id);
  leave_peer(id);
  for (const cm_event& unseen : withdraw_events(id)) {
    if (unseen.event != RDMA_CM_EVENT_CONNECT_REQUEST) continue;
    leave_peer(id_of(unseen.id));
    destroy(id_of(unseen.id));
  }
  id.debt.await_settlement(held);
  destroy(id);
  return 0;
}

int rdma_migrate_id(rdma_cm_id* native, rdma_event_channel* channel) {
  device_lock held;
  if (const int number = scripted_failure(held, "rdma_migrate_id")) return minus_one_with(number);
  if (channel == nullptr) return minus_one_with(EOPNOTSUPP);
  cm_id& id = id_of(native);
  const std::vector<cm_event> unseen = withdraw_events(id);
  id.channel = channel;
  for (const cm_event& each : unseen) id.events().push(each);
  id.debt.await_settlement(held);
  return 0;
}

// With no clock and no wire, the options have nothing to change.
int rdma_set_option(rdma_cm_id*, int level, int name, void* value, std::size_t size) {
  device_lock held;
  if (const int number = scripted_failure(held, "rdma_set_option")) return minus_one_with(number);
  if (level != RDMA_OPTION_ID || (name != RDMA_OPTION_ID_ACK_TIMEOUT && name != RDMA_OPTION_ID_TOS))
    return minus_one_with(ENOSYS);
  if (size != 1) return minus_one_with(EINVAL);
  if (the_script != nullptr)
    the_script->seen.id_options.emplace_back(name, *static_cast<std::uint8_t*>(value));
  return 0;
}

int rdma_create_qp(rdma_cm_id* id, ibv_pd* domain, ibv_qp_init_attr* wanted) {
  device_lock held;
  if (const int number = scripted_failure(held, "rdma_create_qp")) return minus_one_with(number);
  if (id->qp != nullptr || domain == nullptr || domain->context != id->verbs) {
    return minus_one_with(EINVAL);
  }
  queue_pair* const made = queue_pair::create(*domain, *wanted);
  if (made == nullptr) return -1;
  made->owner = &id_of(id);
  id->qp = made->owner->made_pair = made;
  return 0;
}

void rdma_destroy_qp(rdma_cm_id* id) {
  device_lock held;
  static_cast<queue_pair*>(std::exchange(id->qp, nullptr))->destroy(held);
}

int rdma_get_cm_event(rdma_event_channel* channel, rdma_cm_event** out) {
  device_lock held;
  if (const int number = scripted_failure(held, "rdma_get_cm_event")) return minus_one_with(number);
  const auto oldest = static_cast<cm_channel*>(channel)->events.take(held);
  if (!oldest) return -1;
  auto* event = new cm_event(*oldest);
  replace_if_scripted(*event);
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
