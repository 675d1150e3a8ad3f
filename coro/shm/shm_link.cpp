#include <algorithm>
#include <atomic>
#include <cstring>

#include <cordma/coro/shm/errand_rules.hpp>
#include <cordma/coro/shm/shm_link.hpp>
#include <cordma/lib/error/explain.hpp>

namespace cordma::detail::shm {
namespace {

// Copies take the reactor's own time, so beyond this they wait for the next turn.
constexpr std::size_t most_moved_in_a_turn = std::size_t{4} << 20;
constexpr int most_absorbed_in_a_turn = 1024;

ending ending_for(const error& fault) {
  if (fault == errc::access_denied) return ending::access_denied;
  if (fault == errc::message_too_large) return ending::too_large;
  return fault == errc::protocol_error ? ending::protocol_error : ending::closed;
}

error error_for(ending reason) {
  switch (reason) {
    case ending::closed:
      return {errc::closed, "the peer closed the connection"};
    case ending::access_denied:
      return forbidden_access();
    case ending::too_large:
      return {errc::message_too_large,
              "a message was larger than the receiver's max_message_size or slice"};
    default:
      return {errc::protocol_error, "the peer found the shared memory corrupt"};
  }
}

error corrupt_ring() { return {errc::protocol_error, "the peer corrupted the ring of messages"}; }

}  // namespace

admission shm_link::add(const work& request, error& refusal) {
  if (peer_has_ended() || is_set(fault_) || peer_->memory.is_busy()) [[unlikely]] {
    return admission::no_room;
  }
  if (request.kind == work_kind::send) [[likely]] {
    return add_send(request);
  }
  if (request.kind == work_kind::expose) {
    const result<grant> added = grants_->add(request.slices.front(), request.access);
    refusal = added.error();
    if (!added) return admission::refused;
    *request.granted = *added;
  } else if (request.kind == work_kind::probe) {
    // The socket shows a dead peer. This guards against another peer's tampering with the doorbell.
    owner_.keep_polling(*this);
  } else {
    return add_one_sided(request);
  }
  counters.finished = ++counters.added;
  return admission::copied;
}

admission shm_link::add_send(const work& request) {
  std::size_t size = request.bytes.size();
  for (const slice& part : request.slices) size += part.size();
  if (size > peer_->max_message_size) [[unlikely]] {
    // It ends the connection, as on verbs, so that a program behaves alike on both.
    fail({errc::message_too_large, text("a message has ", size, " bytes, but the peer's ",
                                        "max_message_size is ", peer_->max_message_size)});
    ++counters.added;
    return admission::copied;
  }
  if (!has_room(size)) return admission::no_room;
  peer_->ring.write(size, request.immediate, [&](std::byte* out) {
    out = std::ranges::copy(request.bytes, out).out;
    for (const slice& part : request.slices) out = std::ranges::copy(part.bytes(), out).out;
  });
  news_for_peer_ |= wants_messages;
  counters.finished = ++counters.added;
  return admission::copied;
}

admission shm_link::add_one_sided(const work& request) {
  if (moved_this_turn_ >= most_moved_in_a_turn || (request.immediate && !has_room(0))) {
    return admission::no_room;
  }
  ++counters.added;
  moved_this_turn_ +=
      line + (request.slices.empty() ? request.bytes.size() : request.slices[0].size());
  const result<bool> done = peer_->memory.start(request);
  if (!done) {
    // A peer that ends revokes its exposures, and that is the better explanation.
    if (!peer_has_ended()) fail(done.error());
  } else if (*done) {
    finish(request.immediate);
  } else {
    errand_immediate_ = request.immediate;
    news_for_peer_ |= wants_attention;
    owner_.keep_polling(*this);
  }
  const bool copied = request.slices.empty() && request.old_value == nullptr;
  return copied ? admission::copied : admission::borrowed;
}

bool shm_link::has_room(std::size_t size) {
  if (peer_->ring.has_room(size)) [[likely]] {
    return true;
  }
  blocked_size_ = size;
  owner_.keep_polling(*this);
  return false;
}

// Room for the immediate was seen before the operation began, and nothing has been added since.
void shm_link::finish(std::optional<std::uint32_t> immediate) {
  if (immediate) {
    peer_->ring.write(0, immediate, [](std::byte*) {});
    news_for_peer_ |= wants_messages;
  }
  counters.finished = counters.added;
}

void shm_link::post() {
  if (std::exchange(moved_this_turn_, 0) >= most_moved_in_a_turn) announce();
  tell_peer();
}

// doorbell.hpp says why this loses no wake-up.
void shm_link::tell_peer() {
  const std::uint64_t news = std::exchange(news_for_peer_, 0);
  if (news == 0 || !peer_) return;
  inbox_->hand_back();
  std::atomic_thread_fence(std::memory_order_seq_cst);
  word& wanted = peer_->shared.wanted;
  if ((wanted.load(std::memory_order_relaxed) & news) == 0 || wanted.exchange(0) == 0) return;
  if (doorbell::in(peer_->doorbell_pages).ring(peer_->button)) {
    ++counters.posts;
    socket_.send_wake_up();
  }
}

void shm_link::ask_to_be_rung() {
  segment::in(own_pages_)
      .wanted.store(wants_attention | (hungry_ || absorbing_ ? wants_messages : 0) |
                        (blocked_size_ ? wants_room : 0),
                    std::memory_order_relaxed);
}

void shm_link::stop_asking_to_be_rung() {
  segment::in(own_pages_).wanted.store(0, std::memory_order_relaxed);
}

const arrival* shm_link::peek() {
  if (deaf_ || !inbox_) return nullptr;
  const auto& next = inbox_->front();
  if (!next) {
    hungry_ = true;
    deaf_ = !socket_;  // so that nothing follows the news of the end
    if (socket_) owner_.keep_polling(*this);
    return nullptr;
  }
  if (!posted_sizes_.empty() && next->size > posted_sizes_.front()) [[unlikely]] {
    deaf_ = true;
    if (fault_ == errc::closed) fault_ = {};  // which would say that all was delivered
    fail(error_for(ending::too_large));
    return nullptr;
  }
  front_ = {next->data, next->size, next->immediate};
  return &front_;
}

arrival shm_link::lend() {
  arrival copy = front_;
  copy.slot = free_slots_.back();
  free_slots_.pop_back();
  std::byte* place = &slots_.bytes()[copy.slot * round_up(wanted_.options.max_message_size, line)];
  copy.data = static_cast<std::byte*>(std::memcpy(place, front_.data, front_.size));
  skip();
  return copy;
}

void shm_link::skip() {
  inbox_->pop();
  segment::in(own_pages_).taken.store(inbox_->position(), std::memory_order_relaxed);
  if (!posted_sizes_.empty()) posted_sizes_.pop_front();
  news_for_peer_ |= wants_room;
}

// The caller copies the message out of the ring, so only the size matters here.
admission shm_link::add_receive(slice into, error&) {
  if (posted_sizes_.full()) return admission::no_room;
  posted_sizes_.push_back(into.size());
  hungry_ = true;
  owner_.keep_polling(*this);
  return admission::borrowed;
}

void shm_link::absorb_arrivals() {
  absorbing_ = true;
  owner_.keep_polling(*this);
}

bool shm_link::poll() {
  if (is_set(fault_) || !established_) return false;
  bool news = poll_messages();
  news |= advance_errands();
  if (blocked_size_ && peer_->ring.has_room(*blocked_size_)) {
    blocked_size_.reset();
    news = true;
  }
  if (inbox_->is_corrupt() || peer_->ring.is_corrupt()) [[unlikely]] {
    fail(corrupt_ring());
  }
  if (news) announce();  // which also leads to `post`
  return peer_has_ended() || news;
}

bool shm_link::poll_messages() {
  if (absorbing_ && posted_sizes_.empty()) [[unlikely]] {
    int dropped = 0;
    for (; dropped < most_absorbed_in_a_turn && inbox_->front(); ++dropped) skip();
    return dropped != 0;
  }
  if (!hungry_ || !inbox_->front()) return false;
  hungry_ = false;
  return true;
}

bool shm_link::advance_errands() {
  const result<bool> served = grants_->serve_errand();
  const result<bool> answered = peer_->memory.is_busy() ? peer_->memory.advance() : false;
  if (!served || !answered) [[unlikely]] {
    fail(served ? answered.error() : served.error());
    return true;
  }
  if (*answered && !peer_->memory.is_busy()) finish(errand_immediate_);
  if (!*served && !*answered) return false;
  news_for_peer_ |= wants_attention;
  return true;
}

// A peer that was killed has set nothing, and shows through the socket instead.
bool shm_link::peer_has_ended() {
  const auto reason = static_cast<ending>(peer_->shared.ended.load(std::memory_order_acquire));
  if (reason == ending::not_yet) [[likely]] {
    return false;
  }
  fail(error_for(reason));
  return true;
}

void shm_link::fail(error cause) {
  if (is_set(fault_)) return;
  // An errand that was answered just before the end is finished, not lost.
  if (peer_ && peer_->memory.is_busy() && peer_->memory.advance().has_value() &&
      !peer_->memory.is_busy()) {
    finish(errand_immediate_);
  }
  fault_ = std::move(cause);
  socket_watch_.reset();
  announce();
}

// Our own segment stays mapped, for the messages that are still in it.
void shm_link::shut_down() {
  if (!socket_) return;
  if (peer_ && peer_->shared.taken != peer_->ring.position() && socket_.has_hung_up() &&
      peer_->shared.ended == 0) {
    counters.lost = true;
    fail({errc::closed, "the peer's process ended with messages unread"});
  }
  if (inbox_) {
    segment::in(own_pages_).ended = static_cast<std::uint64_t>(ending_for(fault_));
    news_for_peer_ |= wants_attention;
    tell_peer();
    grants_->revoke_all();
    owner_.remove(seat_);
  }
  peer_.reset();
  socket_watch_.reset();
  socket_ = {};
}

}  // namespace cordma::detail::shm
