#include "tests/raw_verbs/raw_end.hpp"

#include <cerrno>
#include <stdexcept>
#include <system_error>

namespace test {
namespace {

constexpr int timeout_ms = 2000;
constexpr rdma_conn_param terms{
    .responder_resources = 1, .initiator_depth = 1, .retry_count = 6, .rnr_retry_count = 7};

void check(int outcome, const char* call) {
  if (outcome != 0) throw std::system_error(errno, std::generic_category(), call);
}

template <class T>
T* checked(T* made, const char* call) {
  check(made == nullptr ? -1 : 0, call);
  return made;
}

// The C interface is not const-correct, but only reads.
sockaddr* writable(const raw_end::socket_address& where) {
  return const_cast<sockaddr*>(where.native());
}

}  // namespace

void fail(const char* what) { throw std::runtime_error(what); }

raw_end::raw_end(const shape& wanted)
    : shape_(wanted),
      memory_(wanted.memory_size),
      devices_(checked(::rdma_get_devices(nullptr), "rdma_get_devices")) {
  ibv_context* device = *devices_;
  require(device != nullptr, "there is no RDMA device");
  constexpr unsigned every_right = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                                   IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC |
                                   IBV_ACCESS_MW_BIND;
  const auto entries = static_cast<int>(wanted.send_depth + wanted.receive_depth);
  domain_.reset(checked(::ibv_alloc_pd(device), "ibv_alloc_pd"));
  region_.reset(
      checked(ibv_reg_mr(domain_.get(), at(0), memory_.size(), every_right), "ibv_reg_mr"));
  channel_.reset(checked(::ibv_create_comp_channel(device), "ibv_create_comp_channel"));
  completions_.reset(
      checked(::ibv_create_cq(device, entries, nullptr, channel_.get(), 0), "ibv_create_cq"));
  events_.reset(checked(::rdma_create_event_channel(), "rdma_create_event_channel"));
}

raw_end::socket_address raw_end::listen(const char* host) {
  const socket_address local = socket_address::from_numeric(host, 0).value();
  listener_.reset(make_id());
  check(::rdma_bind_addr(listener_.get(), writable(local)), "rdma_bind_addr");
  check(::rdma_listen(listener_.get(), 1), "rdma_listen");
  return socket_address(*::rdma_get_local_addr(listener_.get()));
}

void raw_end::accept() {
  id_.reset(await_event(RDMA_CM_EVENT_CONNECT_REQUEST));
  make_pair();
  rdma_conn_param offer = terms;
  check(::rdma_accept(id_.get(), &offer), "rdma_accept");
}

void raw_end::connect(const socket_address& where, raw_end& server) {
  id_.reset(make_id());
  check(::rdma_resolve_addr(id_.get(), nullptr, writable(where), timeout_ms), "rdma_resolve_addr");
  await_event(RDMA_CM_EVENT_ADDR_RESOLVED);
  check(::rdma_resolve_route(id_.get(), timeout_ms), "rdma_resolve_route");
  await_event(RDMA_CM_EVENT_ROUTE_RESOLVED);
  make_pair();
  rdma_conn_param offer = terms;
  check(::rdma_connect(id_.get(), &offer), "rdma_connect");
  server.accept();
  await_event(RDMA_CM_EVENT_ESTABLISHED);
}

rdma_cm_id* raw_end::make_id() {
  rdma_cm_id* made = nullptr;
  check(::rdma_create_id(events_.get(), &made, nullptr, RDMA_PS_TCP), "rdma_create_id");
  return made;
}

rdma_cm_id* raw_end::await_event(rdma_cm_event_type wanted) {
  rdma_cm_event* event = nullptr;
  check(::rdma_get_cm_event(events_.get(), &event), "rdma_get_cm_event");
  const rdma_cm_event seen = *event;
  ::rdma_ack_cm_event(event);
  require(seen.event == wanted, ::rdma_event_str(seen.event));
  return seen.id;
}

void raw_end::make_pair() {
  ibv_qp_init_attr wanted{.send_cq = completions(),
                          .recv_cq = completions(),
                          .cap = {shape_.send_depth, shape_.receive_depth, 1, 1, max_inline},
                          .qp_type = IBV_QPT_RC};
  check(::rdma_create_qp(id_.get(), domain_.get(), &wanted), "rdma_create_qp");
  pair_owner_.reset(id_.get());
}

}  // namespace test
