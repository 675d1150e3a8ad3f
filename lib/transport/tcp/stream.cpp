#include <algorithm>
#include <cerrno>

#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/memory/slice.hpp>
#include <cordma/lib/transport/exposed_access.hpp>
#include <cordma/lib/transport/tcp/stream.hpp>
#include <cordma/lib/transport/tcp/stream_set.hpp>

namespace cordma::detail::tcp {
namespace {

constexpr std::size_t most_received_in_a_turn = std::size_t{1} << 20;
// Behind a long payload there is room only for heads, so that the next one is not copied either.
constexpr std::size_t room_for_heads = 256;
constexpr int most_linger_ticks = 10;

iovec piece_of(std::span<const std::byte> bytes) {
  return {const_cast<std::byte*>(bytes.data()), bytes.size()};
}

}  // namespace

void stream::send(std::span<const std::byte> bytes) {
  iovec whole = piece_of(bytes);
  send(std::span(&whole, 1));
}

void stream::send(std::span<iovec> pieces) {
  if (has_ended_ || send_errno_ != 0) return;
  quiet_polls_ = 0;
  set_.start_ticking(*this);
  const std::size_t sent = unsent_.empty() ? transmit(pieces) : 0;
  if (send_errno_ == 0) keep_unsent(pieces, sent);
}

// Exposed memory that is gone gives EFAULT, and `keep_unsent` then finds the same.
std::size_t stream::transmit(std::span<iovec> pieces) {
  const ssize_t sent = socket_.send(pieces);
  if (sent >= 0) return sent;
  if (errno != EAGAIN && errno != EINTR && errno != EFAULT) send_errno_ = errno;
  return 0;
}

// With a copy, the pieces' memory is free at once, and an operation on it can always be cancelled.
void stream::keep_unsent(std::span<iovec> pieces, std::size_t sent) {
  std::size_t size = unsent_.size();
  for (const iovec& each : pieces) size += each.iov_len;
  size -= sent;
  if (size == 0) return;
  buffer_cache::buffer memory = set_.cache()->take(size);
  std::byte* to = copy_bytes(unsent_, memory.get());
  for (const iovec& each : pieces) {
    const std::span whole(static_cast<const std::byte*>(each.iov_base), each.iov_len);
    const auto rest = whole.subspan(std::min(sent, whole.size()));
    sent -= whole.size() - rest.size();
    if (!read_exposed(rest, to)) return end(exposed_memory_lost());
    to += rest.size();
  }
  unsent_ = {memory.get(), size};
  unsent_memory_ = std::move(memory);
  await_event();
}

void stream::send_unsent() {
  iovec rest = piece_of(unsent_);
  unsent_ = unsent_.subspan(transmit(std::span(&rest, 1)));
  if (!unsent_.empty() && send_errno_ == 0) return;
  unsent_ = {};
  unsent_memory_.reset();
  user_ != nullptr ? user_->on_room() : socket_.end_output();
}

// Returns whether anything came.
bool stream::receive() {
  std::size_t total = 0;
  for (bool may_place = true; total < most_received_in_a_turn;) {
    const auto place =
        may_place && user_ != nullptr ? user_->place_for_bytes() : std::span<std::byte>();
    const auto spare = place.empty() ? set_.input() : set_.input().first(room_for_heads);
    const ssize_t count = socket_.receive(place, spare);
    if (count < 0 && errno == EFAULT && std::exchange(may_place, false)) continue;
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) break;
    if (count <= 0) return end(cause_of_end(count < 0 ? errno : send_errno_)), true;
    has_heard_ = true;
    const auto size = static_cast<std::size_t>(count);
    const std::size_t placed = std::min(size, place.size());
    total += size;
    if (user_ != nullptr && placed != 0) user_->on_bytes(place.first(placed));
    if (user_ != nullptr && placed != size) user_->on_bytes(spare.first(size - placed));
    if (size < place.size() + spare.size() || has_ended_) break;
  }
  return total != 0;
}

error stream::cause_of_end(int number) const {
  if (number == 0 || number == ECONNRESET || number == EPIPE) {
    return {errc::closed, "the peer closed the connection, or its process ended"};
  }
  if (!has_heard_) return from_errno("connect", number);
  return {errc::peer_lost, text(describe_errno("recv", number),
                                "; the peer's host has stopped answering, or the link is cut")};
}

// A stream that waits for room is not polled, since the kernel reports room only when there is
// much.
void stream::on_event() {
  if (!has_ended_ && !unsent_.empty()) send_unsent();
  if (!has_ended_) receive();
  if (!has_ended_) {
    user_ != nullptr&& unsent_.empty() ? set_.keep_polling(*this) : await_event();
  } else if (user_ == nullptr) {
    close();
  }
}

void stream::await_event() {
  list_hook<is_polled>::unlink();
  set_.sockets().watch_again(watch_, !unsent_.empty());
}

// A peer that has closed still acknowledges bytes for a while, so its last ones are read first.
void stream::on_tick() {
  if (user_ == nullptr) {
    if (++linger_ticks_ == most_linger_ticks) close();
  } else if (unsent_.empty() && socket_.has_delivered_all()) {
    list_hook<is_ticked>::unlink();
    receive();
    if (!has_ended_ && send_errno_ == 0 && !list_hook<is_ticked>::is_linked()) user_->on_delivery();
  } else if (const socket_state now = socket_.state(); has_heard_ && is_lost(now, keepalive_)) {
    end({errc::peer_lost, text("the peer's host has not answered for ", now.silence.count(),
                               " ms; the link is cut, or keepalive is too short for it")});
  }
}

void stream::end(const error& cause) {
  has_ended_ = true;
  unsent_ = {};
  unsent_memory_.reset();
  list_hook<is_polled>::unlink();
  list_hook<is_ticked>::unlink();
  if (user_ != nullptr) user_->on_end(cause);
}

void stream::close_gracefully() {
  if (has_ended_ || send_errno_ != 0) return close();
  user_ = nullptr;
  if (unsent_.empty()) socket_.end_output();
  set_.start_ticking(*this);
  await_event();
}

void stream::close() { set_.erase(id_); }

}  // namespace cordma::detail::tcp
