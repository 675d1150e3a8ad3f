#include "tests/stand_in/device.hpp"

#include <rdma/rdma_cma.h>

#include <cerrno>
#include <string_view>

#include "tests/stand_in/completion_queue.hpp"
#include "tests/stand_in/memory.hpp"
#include "tests/stand_in/queue_pair.hpp"

namespace stand_in {
namespace {

// cordma takes 0 and 0xffffff for Soft-RoCE, and works around that device's faults.
constexpr std::uint32_t vendor = 0xc0d3a;

event_debt& debt_for(const ibv_async_event& event) {
  if (event.event_type == IBV_EVENT_CQ_ERR) {
    return static_cast<completion_queue*>(event.element.cq)->debt;
  }
  return static_cast<queue_pair*>(event.element.qp)->debt;
}

}  // namespace

device::device() {
  std::string_view("stand_in0").copy(identity.name, sizeof identity.name - 1);
  identity.node_type = IBV_NODE_CA;
  identity.transport_type = IBV_TRANSPORT_IB;
  context.device = &identity;
  context.cmd_fd = -1;
  context.async_fd = events.descriptor();
  context.num_comp_vectors = 1;
  context.ops.alloc_mw = allocate_window;
  context.ops.dealloc_mw = free_window;
  context.ops.poll_cq = poll_completions;
  context.ops.req_notify_cq = arm_completions;
  context.ops.post_send = post_sends;
  context.ops.post_recv = post_receives;
}

device& the_device() {
  static auto* const instance = new device;  // Registered memory may outlive static objects.
  return *instance;
}

}  // namespace stand_in

using namespace stand_in;

ibv_context** rdma_get_devices(int* count) {
  if (count != nullptr) *count = 1;
  return new ibv_context*[2]{&the_device().context, nullptr};
}

void rdma_free_devices(ibv_context** list) { delete[] list; }

int ibv_query_device(ibv_context*, ibv_device_attr* limits) {
  const device_lock held;
  const capabilities& offers = the_device().offers;
  *limits = {};
  limits->vendor_id = vendor;
  limits->phys_port_cnt = 1;
  limits->max_qp_wr = static_cast<int>(offers.max_queue_depth);
  limits->max_sge = limits->max_sge_rd = static_cast<int>(offers.max_gather);
  limits->max_cqe = offers.max_completion_entries;
  limits->max_qp_rd_atom = limits->max_qp_init_rd_atom = offers.max_read_depth;
  limits->atomic_cap = offers.has_atomics ? IBV_ATOMIC_HCA : IBV_ATOMIC_NONE;
  if (offers.has_windows) limits->device_cap_flags = IBV_DEVICE_MEM_WINDOW_TYPE_2B;
  return 0;
}

// The name is also a macro, which passes a whole ibv_port_attr that it has zeroed.
int(ibv_query_port)(ibv_context*, std::uint8_t number, _compat_ibv_port_attr* out) {
  if (number != 1) return EINVAL;
  const device_lock held;
  auto& port = *reinterpret_cast<ibv_port_attr*>(out);
  port.state = IBV_PORT_ACTIVE;
  port.link_layer = IBV_LINK_LAYER_ETHERNET;
  port.max_msg_sz = the_device().offers.max_transfer;
  return 0;
}

int ibv_get_async_event(ibv_context*, ibv_async_event* out) {
  device_lock held;
  const auto event = the_device().events.take(held);
  if (!event) return -1;
  debt_for(*event).incur();
  *out = *event;
  return 0;
}

void ibv_ack_async_event(ibv_async_event* event) {
  const device_lock held;
  debt_for(*event).acknowledge(1);
}
