#include <array>
#include <cerrno>

#include <cordma/lib/transport/ofi/queues.hpp>

namespace cordma::detail::ofi {
namespace {

constexpr std::size_t longest_connection_data = 256;

// A provider may return a text of its own, or leave ours unterminated.
template <class Queue, class Entry, class Decode>
queue_error decoded(Queue* queue, const Entry& entry, Decode decode) {
  std::array<char, 256> room{};
  const char* const words =
      decode(queue, entry.prov_errno, entry.err_data, room.data(), room.size() - 1);
  return {entry.err, entry.prov_errno, words != nullptr ? words : ""};
}

}  // namespace

result<> event_queue::open(fid_fabric& fabric) {
  fi_eq_attr wanted{.wait_obj = FI_WAIT_FD};
  fid_eq* opened = nullptr;
  if (auto made = check("fi_eq_open", ::fi_eq_open(&fabric, &wanted, &opened, nullptr)); !made)
    return made;
  if (auto adopted = adopt(fabric, opened); !adopted) return adopted;
  const auto watched = watched_by(descriptor_);
  if (!watched) return watched.error();
  for (const int fd : *watched) channels_.emplace_back(fd);
  return {};
}

std::optional<event_queue::event> event_queue::read() {
  alignas(fi_eq_cm_entry) std::array<std::byte, sizeof(fi_eq_cm_entry) + longest_connection_data>
      room{};
  event next;
  errno = 0;  // The tcp provider takes a stale errno for the cause of a short read.
  const ssize_t size = ::fi_eq_read(queue_.get(), &next.kind, room.data(), room.size(), 0);
  if (size == -FI_EAVAIL) return read_failure();
  if (size < 0) return std::nullopt;
  const auto& entry = *reinterpret_cast<const fi_eq_cm_entry*>(room.data());
  next.subject = entry.fid;
  if (next.kind == FI_CONNREQ) {
    next.request.reset(entry.info);
    next.data.assign(room.begin() + sizeof entry,
                     room.begin() + std::max<ssize_t>(size, sizeof entry));
  }
  return next;
}

std::optional<event_queue::event> event_queue::read_failure() {
  std::vector<std::byte> data(longest_connection_data);
  fi_eq_err_entry entry{.err_data = data.data(), .err_data_size = data.size()};
  if (::fi_eq_readerr(queue_.get(), &entry, 0) < 0) return std::nullopt;
  event next{.subject = entry.fid};
  if (entry.err_data != nullptr) {
    const auto* const start = static_cast<const std::byte*>(entry.err_data);
    next.data.assign(start, start + std::min(entry.err_data_size, data.size()));
  }
  entry.err_data = nullptr;  // The data is the peer's, and must not be read as text.
  next.failure = decoded(queue_.get(), entry, ::fi_eq_strerror);
  return next;
}

result<> completion_queue::open(fid_fabric& fabric, fid_domain& domain, std::size_t size) {
  fi_cq_attr wanted{.size = size, .format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD};
  fid_cq* opened = nullptr;
  if (auto made = check("fi_cq_open", ::fi_cq_open(&domain, &wanted, &opened, nullptr)); !made)
    return made;
  return adopt(fabric, opened);
}

std::size_t completion_queue::read(std::span<fi_cq_msg_entry> into,
                                   std::optional<failed_request>& failure) {
  errno = 0;  // The tcp provider reports a stale errno as its own code.
  const ssize_t count = ::fi_cq_read(queue_.get(), into.data(), into.size());
  if (count > 0) return count;
  fi_cq_err_entry entry{};
  if (count == -FI_EAVAIL && ::fi_cq_readerr(queue_.get(), &entry, 0) > 0) {
    failure = {decoded(queue_.get(), entry, ::fi_cq_strerror), entry.op_context};
  }
  return 0;
}

}  // namespace cordma::detail::ofi
