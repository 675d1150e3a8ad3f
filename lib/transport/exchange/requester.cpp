#include <algorithm>
#include <cstring>

#include <cordma/lib/memory/slice.hpp>
#include <cordma/lib/transport/disconnect_reason.hpp>
#include <cordma/lib/transport/exchange/requester.hpp>

namespace cordma::detail::wire {

void requester::withdraw(std::uint64_t after, std::uint64_t last) {
  for (std::uint64_t number = std::max(after, finished_) + 1; number <= last; ++number) {
    request& each = numbered(number);
    const bool lends_bytes = each.first.kind == record_kind::write && !each.copy;
    if (!lends_bytes && !has_reply(each.first.kind)) continue;
    each.into = nullptr;
    if (number <= packed_) continue;
    if (number == packed_ + 1 && packed_of_next_ != 0) {
      // The peer awaits the rest, and nothing but the right bytes may land there.
      const std::size_t size = each.first.bytes.size();
      each.copy = cache_.take(size);
      copy_bytes(each.first.bytes.subspan(packed_of_next_), each.copy.get() + packed_of_next_);
      each.first.bytes = {each.copy.get(), size};
      copied_ += size;
    } else {
      if (each.copy) copied_ -= each.first.bytes.size();
      each = {{record_kind::write}};  // An empty write keeps its number, and does nothing.
    }
  }
}

bool requester::can_pack() const {
  if (packed_ == added()) return false;
  if (packed_of_next_ != 0) return true;
  const record& next = queue_[packed_ - finished_].first;
  return has_reply(next.kind) ? !unanswered_.full()
                              : !next.needs_credit() || credits_used_ < peer_.allowed;
}

void requester::pack(record_writer& out) {
  while (can_pack()) {
    const request& next = numbered(packed_ + 1);
    const bool begins = packed_of_next_ == 0;
    const record piece =
        begins ? next.first : record{record_kind::more, next.first.bytes.subspan(packed_of_next_)};
    const auto length = out.room_for(piece);
    if (!length) return;
    out.add(piece, *length);
    if (begins && next.first.needs_credit()) ++credits_used_;
    packed_of_next_ += *length;
    if (packed_of_next_ != next.first.bytes.size()) return;
    packed_of_next_ = 0;
    ++packed_;
    if (next.copy) copied_ -= next.first.bytes.size();
    if (has_reply(next.first.kind)) unanswered_.push_back(packed_);
  }
}

result<> requester::take_status(const status& received) {
  if (received.done > packed_) return bad_record("it confirms a request that was not sent");
  if (received.done < peer_.done || received.allowed < peer_.allowed) {
    return bad_record("it takes back a confirmation or a credit");
  }
  peer_ = received;
  drop_finished();
  return {};
}

std::span<std::byte> requester::place_for_reply() {
  if (unanswered_.empty()) return {};
  const request& asked = numbered(unanswered_.front());
  if (asked.into == nullptr || asked.first.kind != record_kind::read) return {};
  return std::span(asked.into, asked.first.total).subspan(replied_of_next_);
}

result<> requester::take_reply(const record& next) {
  if (unanswered_.empty()) return bad_record("a reply answers nothing");
  const request& asked = numbered(unanswered_.front());
  if ((next.kind == record_kind::old_value) == (asked.first.kind == record_kind::read)) {
    return bad_record("a reply is of the wrong kind");
  }
  if (next.kind == record_kind::reply) {
    if (next.bytes.size() > asked.first.total - replied_of_next_) {
      return bad_record("a reply is too long");
    }
    const std::span<std::byte> place = place_for_reply();
    if (!place.empty() && place.data() != next.bytes.data()) copy_bytes(next.bytes, place.data());
    replied_of_next_ += next.bytes.size();
    if (replied_of_next_ != asked.first.total) return {};
  } else if (next.kind == record_kind::recalled) {
    recalled_key_ = asked.first.key;
  } else if (next.kind == record_kind::revoked) {
    if (asked.into != nullptr) return forbidden_access();
  } else if (asked.into != nullptr) {
    const std::uint64_t old_value = next.word_at(0);
    std::memcpy(asked.into, &old_value, sizeof old_value);
  }
  replied_of_next_ = 0;
  unanswered_.pop_front();
  drop_finished();
  return {};
}

void requester::record_delivery() {
  for (; finished_ < packed_ && queue_.front().first.kind == record_kind::send; ++finished_) {
    queue_.pop_front();
  }
}

void requester::drop_finished() {
  const std::uint64_t last =
      unanswered_.empty() ? peer_.done : std::min(peer_.done, unanswered_.front() - 1);
  for (; finished_ < last; ++finished_) queue_.pop_front();
}

}  // namespace cordma::detail::wire
