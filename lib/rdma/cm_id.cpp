#include <algorithm>
#include <array>
#include <cerrno>

#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/rdma/cm_channel.hpp>
#include <cordma/lib/rdma/cm_id.hpp>

namespace cordma::detail {
namespace {

// The caller has its own deadline; this one only bounds the kernel's work.
constexpr int route_timeout_ms = 30'000;
// 4.096 us * 2^17 = 0.54 s a try, so a dead link shows after about 4 s whatever the kernel.
constexpr std::uint8_t acknowledgement_timeout = 17;
// Soft-RoCE takes 7 for no limit here too, and would never give up on a dead link.
constexpr std::uint8_t transport_retries = 6;
constexpr std::uint8_t unlimited_not_ready_retries = 7;

result<> check(const char* call, int outcome) {
  if (outcome != 0) return from_errno(call, errno);
  return {};
}

// The C interface is not const-correct, but only reads.
sockaddr* writable(const socket_address& where) { return const_cast<sockaddr*>(where.native()); }

rdma_conn_param parameters_of(const cm_offer& offer) {
  rdma_conn_param parameters{};
  parameters.private_data = offer.private_data.data();
  parameters.private_data_len = static_cast<std::uint8_t>(offer.private_data.size());
  parameters.initiator_depth = offer.reads_issued;
  parameters.responder_resources = offer.reads_served;
  parameters.retry_count = transport_retries;
  parameters.rnr_retry_count = unlimited_not_ready_retries;
  return parameters;
}

}  // namespace

cm_id::cm_id(std::shared_ptr<cm_channel> channel, rdma_cm_id* adopted)
    : channel_(std::move(channel)), id_(adopted) {
  id_->context = nullptr;  // A request's id inherits its listener's context.
}

// Swaps, so that the old id is destroyed before its channel.
cm_id& cm_id::operator=(cm_id other) noexcept {
  channel_.swap(other.channel_);
  id_.swap(other.id_);
  return *this;
}

result<cm_id> cm_id::open(std::shared_ptr<cm_channel> channel) {
  rdma_cm_id* made = nullptr;
  if (::rdma_create_id(channel->native(), &made, nullptr, RDMA_PS_TCP) != 0) {
    return from_errno("rdma_create_id", errno);
  }
  return cm_id(std::move(channel), made);
}

void cm_id::set_handler(cm_handler* handler) {
  if (id_->context != nullptr) static_cast<cm_handler*>(id_->context)->unlink();
  id_->context = handler;
  if (handler != nullptr) channel_->handlers_.push_back(*handler);
}

result<> cm_id::move_to(std::shared_ptr<cm_channel> channel) {
  if (channel == channel_) return {};
  std::unique_lock lock(channel_->taking_);
  auto moved = check("rdma_migrate_id", ::rdma_migrate_id(native(), channel->native()));
  lock.unlock();
  if (moved) channel_ = std::move(channel);
  return moved;
}

result<> cm_id::bind(const socket_address& local) {
  return check("rdma_bind_addr", ::rdma_bind_addr(native(), writable(local)));
}

result<> cm_id::listen(int backlog) {
  return check("rdma_listen", ::rdma_listen(native(), backlog));
}

result<> cm_id::resolve_address(const std::optional<socket_address>& source,
                                const socket_address& target) {
  return check("rdma_resolve_addr",
               ::rdma_resolve_addr(native(), source ? writable(*source) : nullptr, writable(target),
                                   address_timeout_ms));
}

result<> cm_id::resolve_route() {
  set_acknowledgement_timeout();  // On RoCE it feeds into the route.
  return check("rdma_resolve_route", ::rdma_resolve_route(native(), route_timeout_ms));
}

result<> cm_id::set_route(ibv_path_data path) {
  set_acknowledgement_timeout();
  return check("rdma_set_option", ::rdma_set_option(native(), RDMA_OPTION_IB, RDMA_OPTION_IB_PATH,
                                                    &path, sizeof path));
}

result<> cm_id::connect(const cm_offer& offer) {
  rdma_conn_param parameters = parameters_of(offer);
  return check("rdma_connect", ::rdma_connect(native(), &parameters));
}

result<> cm_id::accept(const cm_offer& offer) {
  set_acknowledgement_timeout();
  rdma_conn_param parameters = parameters_of(offer);
  if (::rdma_accept(native(), &parameters) == 0) return {};
  const int number = errno;
  // A client that has left causes no event. RoCE then returns EINVAL, and iWARP returns TCP's
  // error.
  constexpr std::array signs_of_leaving{EINVAL, ECONNRESET, ECONNABORTED, ENOTCONN, EPIPE};
  if (std::ranges::count(signs_of_leaving, number) == 0) return from_errno("rdma_accept", number);
  return client_gave_up(describe_errno("rdma_accept", number));
}

void cm_id::reject(std::span<const std::byte> reason) {
  ::rdma_reject(native(), reason.data(),
                static_cast<std::uint8_t>(std::min(reason.size(), max_reject_data)));
}

void cm_id::notify_established() { ::rdma_notify(native(), IBV_EVENT_COMM_EST); }

bool cm_id::disconnect() { return ::rdma_disconnect(native()) == 0; }

bool cm_id::is_abandoned() const {
  ibv_qp_attr attributes{.qp_state = IBV_QPS_INIT};
  int mask = 0;
  return ::rdma_init_qp_attr(native(), &attributes, &mask) != 0 && errno == EINVAL;
}

// If the option is refused, the kernel's default applies.
void cm_id::set_acknowledgement_timeout() {
  std::uint8_t value = acknowledgement_timeout;
  ::rdma_set_option(native(), RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &value, sizeof value);
}

std::optional<socket_address> own_address_like(const socket_address& wildcard,
                                               const std::shared_ptr<cm_channel>& channel) {
  for (const socket_address& own : local_addresses()) {
    if (own.family() != wildcard.family() || own.is_loopback()) continue;
    auto trial = cm_id::open(channel);
    if (trial && trial->bind(own)) return own.with_port(wildcard.port());
  }
  return std::nullopt;
}

}  // namespace cordma::detail
