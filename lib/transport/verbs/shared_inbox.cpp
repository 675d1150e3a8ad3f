#include <cassert>
#include <utility>

#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/transport/verbs/shared_inbox.hpp>

namespace cordma::detail {
namespace {

receive_slot& fill_slot(const shared_receive& content, receive_slot& slot) {
  slot.data = content.bytes.data();
  slot.size = content.bytes.size();
  slot.immediate = content.immediate;
  return slot;
}

}  // namespace

shared_inbox::shared_inbox(std::shared_ptr<shared_receive_queue> source,
                           std::uint32_t queue_pair_number, shared_receive_queue::member& receiver,
                           std::size_t message_size, std::span<receive_slot> slots)
    : source_(std::move(source)),
      queue_pair_number_(queue_pair_number),
      slots_(slots),
      gauge_(message_size, static_cast<std::uint32_t>(slots.size()), source_->buffer_count()) {
  for (receive_slot& each : slots) each.next = std::exchange(unused_slots_, &each);
  source_->join(queue_pair_number, receiver);
}

shared_inbox::~shared_inbox() {
  *unread_in_all_ -= gauge_.unread();
  while (!backlog_.empty()) dispose_of(take_front(backlog_));
  for (const receive_slot& each : slots_) {
    if (each.request != nullptr) dispose_of(*static_cast<shared_receive*>(each.request));
  }
  replenish();
}

template <class Change>
void shared_inbox::adjust_gauge(Change change) {
  const std::size_t before = gauge_.withheld();
  *unread_in_all_ -= gauge_.unread();
  change();
  *unread_in_all_ += gauge_.unread();
  if (source_) source_->change_withheld(before, gauge_.withheld());
}

result<> shared_inbox::add(shared_receive& arrived) {
  ++buffers_held_;
  if (discarding_) {
    dispose_of(arrived);
    return {};
  }
  adjust_gauge([&] { gauge_.record_arrival(arrived.bytes.size()); });
  const bool stays = buffers_held_ <= slots_.size() && !source_->is_short();
  backlog_.push_back(stays ? arrived : copy_out(arrived));
  const std::size_t limit = gauge_.limit(*unread_in_all_);
  if (gauge_.unread() <= limit) return {};
  return error(errc::resource_limit,
               text("over ", limit,
                    " bytes of messages are unread, and with shared_receive_memory one peer cannot "
                    "be held back; read them sooner, or have the peer wait for answers"));
}

void shared_inbox::tick() {
  adjust_gauge([this] { gauge_.tick(); });
}

void shared_inbox::start_discarding() {
  discarding_ = true;
  adjust_gauge([this] { gauge_.stop_withholding(); });
}

void shared_inbox::leave() {
  source_->leave(queue_pair_number_);
  has_left_ = true;
  adjust_gauge([this] { gauge_.stop_withholding(); });
  for (auto next = backlog_.begin(); next != backlog_.end();) {
    shared_receive& each = *next++;
    if (each.copy) continue;
    each.unlink();
    backlog_.insert(next, copy_out(each));
  }
  replenish();
}

receive_slot* shared_inbox::peek() {
  return is_empty(backlog_) ? nullptr : &fill_slot(backlog_.front(), oldest_);
}

void shared_inbox::skip() { dispose_of(take_oldest()); }

receive_slot* shared_inbox::lend() {
  if (is_empty(backlog_) || unused_slots_ == nullptr) return nullptr;
  receive_slot& slot = *std::exchange(unused_slots_, unused_slots_->next);
  shared_receive& content = take_oldest();
  slot.request = &content;
  return &fill_slot(content, slot);
}

void shared_inbox::take_back(receive_slot* released) {
  while (released != nullptr) {
    receive_slot& slot = *std::exchange(released, released->next);
    dispose_of(*static_cast<shared_receive*>(std::exchange(slot.request, nullptr)));
    slot.next = std::exchange(unused_slots_, &slot);
  }
  if (has_left_) replenish();  // No post follows.
}

void shared_inbox::replenish() {
  if (source_) source_->replenish();
  if (has_left_ && buffers_held_ == 0) source_.reset();
}

shared_receive& shared_inbox::take_oldest() {
  shared_receive& oldest = take_front(backlog_);
  adjust_gauge([&] { gauge_.record_read(oldest.bytes.size()); });
  return oldest;
}

shared_receive& shared_inbox::copy_out(shared_receive& in_buffer) {
  auto made = std::make_unique<shared_receive>();
  made->copy = std::make_unique_for_overwrite<std::byte[]>(in_buffer.bytes.size());
  copy_bytes(in_buffer.bytes, made->copy.get());
  made->bytes = {made->copy.get(), in_buffer.bytes.size()};
  made->immediate = in_buffer.immediate;
  dispose_of(in_buffer);
  return *made.release();
}

void shared_inbox::dispose_of(shared_receive& done) {
  if (done.copy) {
    delete &done;
  } else {
    assert(buffers_held_ != 0);
    --buffers_held_;
    source_->give_back(done);
  }
}

}  // namespace cordma::detail
