#include <algorithm>

#include <cordma/coro/channel/receiver.hpp>
#include <cordma/lib/error/explain.hpp>

namespace cordma::detail {

void channel_receiver::take_in(receive_slot& frame) {
  lease held(&frame);
  const auto found = protocol_.take_in({frame.data, frame.size});
  if (found.voids_message) drop_message_under_way();
  if (found.violation != nullptr) {
    fault_ = {errc::protocol_error, text("the peer broke the channel protocol: ", found.violation)};
  } else if (discarding_) {
    if (found.kind == frame_kind::offer) protocol_.answer(offer_answer::declined);
  } else if (costs_a_credit(found.kind)) {
    frame.size = found.data_size;
    if (frames_.full()) frames_.set_capacity(2 * frames_.size());  // Copies hold no credit.
    frames_.push_back({found.kind, found.message_size, std::move(held)});
  } else if (found.kind == frame_kind::end) {
    cause_ = {errc::closed, "the peer has ended its side of the channel"};
  }
}

// That message began last, so it is either at the back of the frames or being assembled.
void channel_receiver::drop_message_under_way() {
  while (!frames_.empty() && frames_.back().kind == frame_kind::part) drop_last();
  if (frames_.empty()) {
    assembly_.reset();
  } else {
    drop_last();
  }
}

void channel_receiver::drop_last() {
  if (copies_ == frames_.size()) forget_copy(*frames_.back().data);
  frames_.pop_back();
}

void channel_receiver::free_receives() {
  for (; copies_ != frames_.size() && copied_bytes_ < most_copied_bytes; ++copies_) {
    lease& frame = frames_[copies_].data;
    auto copy = store_->copy_of({frame->data, frame->size});
    if (!copy) return;
    copied_bytes_ += frame->size + cost_of_a_copy;
    frame = std::move(*copy);
  }
}

// A message that was wanted is read to its end, since its sender cannot go on before.
void channel_receiver::advance() {
  for (bool progressed = true; progressed;) {
    if (assembly_ && assembly_->is_offered && assembly_->filled != assembly_->size) {
      progressed = continue_read();
      // A receive can fail at once if the read goes into the store, and not into its own memory.
      if (discarding_ && (!assembly_ || assembly_->stored)) waiting_.finish_all(cause_);
    } else {
      progressed = !waiting_.empty() && serve(waiting_.front());
    }
  }
}

bool channel_receiver::serve(operation& first) {
  if (!assembly_ && frames_.empty()) {
    if (is_set(cause_)) first.fail(cause_);
    return is_set(cause_);
  }
  const std::size_t size = assembly_ ? assembly_->size : frames_.front().message_size;
  if (const slice* into = slice_of(first); into != nullptr && size > into->size()) {
    first.fail(too_short(size, *into));
    return true;
  }
  if (assembly_) return gather_parts(first);
  if (frames_.front().kind == frame_kind::whole && !first.claim()) return false;
  begin_message(first);
  return true;
}

void channel_receiver::begin_message(operation& first) {
  waiting_frame& next = frames_.front();
  const bool borrows = slice_of(first) == nullptr;
  if (borrows && next.kind == frame_kind::whole && may_lend()) {
    return first.succeed(maker::make<message>(*lend_first()));
  }
  std::unique_ptr<stored_message> stored;
  if (borrows) {
    auto taken = store_->take(next.message_size);
    if (!taken) return first.fail(taken.error());
    stored = std::move(*taken);
  }
  assembly_.emplace(assembly{next.message_size, next.kind == frame_kind::offer, std::move(stored)});
  if (assembly_->is_offered) {
    protocol_.answer(offer_answer::want);
    take_first();
  } else if (next.message_size == 0) {
    take_first();
  }
}

bool channel_receiver::gather_parts(operation& first) {
  assembly& whole = *assembly_;
  const auto memory = whole.stored ? whole.stored->bytes() : slice_of(first)->bytes();
  while (whole.filled != whole.size && !frames_.empty()) {
    const lease part = take_first();
    copy_bytes({part->data, part->size}, memory.data() + whole.filled);
    whole.filled += part->size;
  }
  if (whole.filled != whole.size) return false;
  // A receive that was stopped during its last read may have lost a race, so the message stays.
  if (stopping_) {
    stop(first);
    if (discarding_) assembly_.reset();
    return true;
  }
  if (!first.claim()) return false;
  deliver(first);
  return true;
}

void channel_receiver::deliver(operation& first) {
  const std::size_t size = assembly_->size;
  std::unique_ptr<stored_message> stored = std::move(assembly_->stored);
  assembly_.reset();
  count(size);
  message whole = stored ? message_of(stored_message::to_lease(std::move(stored))) : message();
  const slice* into = slice_of(first);
  if (into == nullptr) return first.succeed(std::move(whole));
  copy_bytes(whole.bytes(), into->bytes().data());
  first.succeed(received{size, std::nullopt});
}

bool channel_receiver::continue_read() {
  assembly& whole = *assembly_;
  if (is_reading()) {
    if (!finish_read()) return false;
    if (whole.filled == whole.size) {
      if (!claim()) return decline(), true;
      protocol_.answer(offer_answer::taken);
      if (discarding_ && whole.stored) assembly_.reset();
    } else if (stopping_) {
      stop(waiting_.front());
    }
    return true;
  }
  if (discarding_ || protocol_.is_withdrawn()) return decline(), true;
  if (protocol_.incoming() != channel_protocol::offer_state::granted) return false;

  const std::size_t size =
      std::min({whole.size - whole.filled, longest_read, connection_->traits().max_transfer});
  const slice into = whole.stored ? whole.stored->pin(whole.filled, size)
                                  : slice_of(waiting_.front())->subslice(whole.filled, size);
  const submit_result outcome =
      connection_.read(into, place_in(protocol_.granted_region(), whole.filled));
  if (outcome == submit_result::no_room) return false;
  if (outcome == submit_result::refused) return decline(), true;
  whole.reading = size;
  whole.read = connection_.last_ticket();
  return true;
}

bool channel_receiver::finish_read() {
  if (!connection_.has_finished(assembly_->read)) return false;
  totals_.bytes_read += assembly_->reading;
  assembly_->filled += std::exchange(assembly_->reading, 0);
  return true;
}

// Unless it was withdrawn, the message then comes in parts.
void channel_receiver::decline() {
  protocol_.answer(offer_answer::declined);
  assembly_.reset();
}

void channel_receiver::stop(operation& pending) {
  if (is_first(pending) && assembly_ && !assembly_->stored) {
    stopping_ = is_reading();
    if (stopping_) return;
    if (auto taken = store_->take(assembly_->size)) {
      assembly_->stored = std::move(*taken);
      copy_bytes(slice_of(pending)->bytes().first(assembly_->filled),
                 assembly_->stored->bytes().data());
    } else {
      fault_ = taken.error();
      discard(fault_);
    }
  }
  pending.fail(pending.stop_reason());
}

// The piece that was being read is read again later.
bool channel_receiver::try_withdraw(operation& pending) {
  if (!connection_.withdraw(assembly_->read)) return false;
  assembly_->reading = 0;
  stop(pending);
  return true;
}

void channel_receiver::discard(const error& cause) {
  if (!std::exchange(discarding_, true)) cause_ = cause;
  while (!frames_.empty()) drop_last();
  if (is_reading()) return;
  assembly_.reset();
  if (protocol_.incoming() != channel_protocol::offer_state::none) decline();
}

void channel_receiver::end(const error& cause) {
  if (!is_set(cause_)) cause_ = cause;
  const bool was_read =
      is_reading() && finish_read() && assembly_->filled == assembly_->size && claim();
  if (!was_read && protocol_.is_within_message()) {
    drop_message_under_way();
    if (stopping_) fail_stopped(cause);
  }
  advance();
}

}  // namespace cordma::detail
