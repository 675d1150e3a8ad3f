#include <cassert>

#include <cordma/lib/transport/exchange/packet.hpp>
#include <cordma/lib/transport/ofi/buffered_endpoint.hpp>
#include <cordma/lib/transport/ofi/domain_queues.hpp>
#include <cordma/lib/transport/ofi/providers.hpp>

namespace cordma::detail::ofi {
namespace {

// Only a completion shows that packets have left, so this bounds what a provider queues.
constexpr int most_injected_in_a_row = 32;
constexpr std::chrono::microseconds recent_poll_age{100};
constexpr unsigned index_bits = 4;

}  // namespace

result<> buffered_endpoint::get_memory(const fi_info& route) {
  auto pages = mapping::anonymous((most_requests - 1) * packet_size + page_size());
  if (!pages) return pages.error();
  pages_ = std::move(*pages);
  if ((route.domain_attr->mr_mode & FI_MR_LOCAL) == 0) return {};
  fid_mr* made = nullptr;
  const int code = ::fi_mr_reg(&queues_.domain(), pages_.bytes().data(), pages_.bytes().size(),
                               FI_SEND | FI_RECV, 0, id_, 0, &made, nullptr);
  if (code != 0) return failed("fi_mr_reg", code);
  registration_.reset(made);
  local_key_ = ::fi_mr_desc(made);
  return {};
}

result<> buffered_endpoint::open(fi_info& route) {
  fid_ep* made = nullptr;
  if (const int code = ::fi_endpoint(&queues_.domain(), &route, &made, nullptr); code != 0) {
    return failed("fi_endpoint", code);
  }
  endpoint_.reset(made);
  inject_size_ = route.tx_attr->inject_size;
  return {};
}

result<> buffered_endpoint::prepare() {
  result<> outcome = queues_.bind(*this);
  if (outcome) outcome = check("fi_enable", ::fi_enable(endpoint_.get()));
  for (std::size_t index = 0; outcome && index < receive_count; ++index) {
    outcome = post_receive(index);
  }
  return outcome;
}

result<std::size_t> buffered_endpoint::connection_data_size() const {
  return cm_data_size(endpoint_->fid);
}

result<> buffered_endpoint::find_socket_after(const char* call, auto action) {
  auto found =
      adopt_socket_after(queues_.event_descriptor(), [&] { return check(call, action()); });
  if (!found) return found.error();
  socket_ = std::move(*found);
  return {};
}

result<> buffered_endpoint::connect(const fi_info& route, std::span<const std::byte> data) {
  return find_socket_after("fi_connect", [&] {
    return ::fi_connect(endpoint_.get(), route.dest_addr, data.data(), data.size());
  });
}

result<> buffered_endpoint::accept() {
  return find_socket_after("fi_accept", [&] { return ::fi_accept(endpoint_.get(), nullptr, 0); });
}

std::span<std::byte> buffered_endpoint::packet(std::size_t index) const {
  const std::span<std::byte> rest = pages_.bytes().subspan(index * packet_size);
  return rest.first(std::min(rest.size(), packet_size));
}

// The context is a number and not a pointer, because a completion can outlive its endpoint. It is
// never null.
void* buffered_endpoint::context_of(std::size_t index) const {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<void*>(id_ << index_bits | (index + 1));
}

std::uint64_t buffered_endpoint::id_in(void* context) {
  return reinterpret_cast<std::uintptr_t>(context) >> index_bits;
}

std::size_t buffered_endpoint::index_in(void* context) {
  return reinterpret_cast<std::uintptr_t>(context) % (1U << index_bits) - 1;
}

result<> buffered_endpoint::post_receive(std::size_t index) {
  return check("fi_recv", ::fi_recv(endpoint_.get(), packet(index).data(), packet_size, local_key_,
                                    FI_ADDR_UNSPEC, context_of(index)));
}

std::size_t buffered_endpoint::first_free_send() const {
  std::size_t index = receive_count;
  while (index < receive_count + send_count && sending_[index]) ++index;
  return index;
}

std::span<std::byte> buffered_endpoint::free_packet() {
  const std::size_t index = first_free_send();
  if (!connected_ || unsent_ || is_set(fault_) || index == receive_count + send_count ||
      has_peer_left())
    return {};
  return packet(index);
}

// Sending to a closed socket causes a reset, at which the provider drops all that it has not yet
// read. The check is skipped if nothing can be unread: a poll since the last send has just found
// the queue empty.
bool buffered_endpoint::has_peer_left() {
  if (!socket_) return false;
  const bool has_read_all = queues_.empty_polls() >= empty_polls_at_last_send_ + 2 &&
                            clock::now() - queues_.last_empty_poll() < recent_poll_age;
  return !has_read_all && socket_->has_hung_up();
}

void buffered_endpoint::send(std::size_t size) {
  const std::size_t index = first_free_send();
  assert(!unsent_ && index < receive_count + send_count);
  if (try_to_send(index, size)) return;
  unsent_ = {index, size};
  queues_.request_service(*this);
}

// On a socket a completion costs two system calls, so short packets are injected. Other providers
// get fi_send, because the failure of an injected packet names no endpoint.
bool buffered_endpoint::try_to_send(std::size_t index, std::size_t size) {
  const std::byte* const bytes = packet(index).data();
  const bool injects = socket_ && user_ != nullptr && size <= inject_size_ &&
                       injected_in_a_row_ < most_injected_in_a_row && sending_.none();
  const ssize_t code = injects ? ::fi_inject(endpoint_.get(), bytes, size, FI_ADDR_UNSPEC)
                               : ::fi_send(endpoint_.get(), bytes, size, local_key_, FI_ADDR_UNSPEC,
                                           context_of(index));
  if (code == -FI_EAGAIN) return false;
  empty_polls_at_last_send_ = queues_.empty_polls();
  if (code != 0) end(failed(injects ? "fi_inject" : "fi_send", code));
  injected_in_a_row_ = injects ? injected_in_a_row_ + 1 : 0;
  sending_[index] = !injects && code == 0;
  return true;
}

void buffered_endpoint::retry() {
  if (!try_to_send(unsent_->index, unsent_->size)) return queues_.request_service(*this);
  unsent_.reset();
  user_->on_room();
}

void buffered_endpoint::disconnect(std::size_t size) {
  user_ = nullptr;
  if (!connected_ || unsent_ || is_set(fault_) || !try_to_send(most_requests - 1, size))
    return queues_.erase(*this);
  queues_.linger(*this);
}

void buffered_endpoint::on_event(event_queue::event& happened) {
  if (happened.failure) {
    if (!is_set(fault_)) rejection_ = std::move(happened.data);
    return end(happened.failure->during(connected_ ? "fi_eq_read" : "fi_connect"));
  }
  if (happened.kind == FI_SHUTDOWN) return end(failed("fi_eq_read", FI_ESHUTDOWN));
  if (happened.kind != FI_CONNECTED || std::exchange(connected_, true)) return;
  queues_.on_connected();
  if (user_ != nullptr) user_->on_room();
}

void buffered_endpoint::on_completion(const fi_cq_msg_entry& entry) {
  const std::size_t index = index_in(entry.op_context);
  if (index >= receive_count) {
    sending_[index] = false;
    if (user_ != nullptr) user_->on_room();
    return;
  }
  const auto arrived = packet(index).first(std::min(entry.len, packet_size));
  if (user_ != nullptr) {
    user_->on_packet(arrived);
  } else if (is_disconnect(arrived)) {
    return end(errc::closed);
  }
  if (auto posted = post_receive(index); !posted) end(posted.error());
}

// Before the connection is up, the event explains more than the flushed receives do.
void buffered_endpoint::on_failure(const completion_queue::failed_request& failure) {
  const std::size_t index = index_in(failure.context);
  sending_[index] = false;
  if (!connected_) return;
  const error cause = failure.during(index < receive_count ? "fi_recv" : "fi_send");
  const bool got_no_answer = cause == errc::timed_out || cause == errc::unreachable ||
                             failure.provider_code == ETIMEDOUT ||
                             (failure.code == FI_EIO && index >= receive_count);
  end(got_no_answer ? error(errc::peer_lost, error_access::detail(cause)) : cause);
}

void buffered_endpoint::end(error cause) {
  if (is_set(fault_)) return;
  fault_ = std::move(cause);
  queues_.request_service(*this);
}

}  // namespace cordma::detail::ofi
