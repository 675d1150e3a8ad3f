// A trial's steps that send, receive and confirm messages.
#include <algorithm>

#include "tests/random/trial.hpp"

namespace test {

void trial::send(side& from) {
  const std::size_t least = info_.has_immediates ? 0 : ledger::least_numbered_size;
  const std::size_t size = std::max(least, dice_.size_up_to(from.options.max_message_size));
  activity& act = prepare("send", size);
  ledger::compose(act.memory->bytes(), static_cast<std::uint32_t>(from.sent.sends_started()));
  const slice whole = act.memory->view();
  if (dice_.one_in(2)) {
    act.name = "copied send";
    act.can_be_posted = false;
    return start_numbered(act, from, from.peer->send(whole.bytes()), size);
  }
  if (dice_.one_in(2)) return start_numbered(act, from, from.peer->send(whole), size);
  for (std::size_t at = 0; at != size; at += act.parts.back().size()) {
    act.parts.push_back(whole.subslice(at, dice_.size_up_to(size - at)));
  }
  start_numbered(act, from, from.peer->send(act.parts), size);
}

// It keeps the activity's judge, if there is one.
void trial::start_numbered(activity& act, side& from, send_op operation, std::size_t size) {
  const bool has_immediate =
      info_.has_immediates && (size < ledger::least_numbered_size || dice_.one_in(5));
  const std::uint32_t number = from.sent.start_send(size, has_immediate);
  act.judge = [&from, number, earlier = std::move(act.judge)](activity& ended) {
    from.sent.end_send(number, ended.what);
    if (earlier) earlier(ended);
  };
  if (has_immediate) return start(act, std::move(operation).with_immediate(number));
  start(act, std::move(operation));
}

void trial::receive(side& at) {
  ledger& book = opposite(at).sent;
  const std::size_t receive = book.start_receive();
  const bool posts = at.options.recv_depth == 0;
  const bool borrows = !posts && !dice_.one_in(3);
  const bool may_be_short = !posts && !winding_up_ && dice_.one_in(4);
  const std::size_t most = at.options.max_message_size;
  activity& act = borrows
                      ? prepare("recv")
                      : prepare("recv into a slice", may_be_short ? dice_.size_up_to(most) : most);
  act.can_be_posted = posts;
  if (may_be_short) act.expected_refusal = errc::message_too_large;
  act.judge = [this, &at, &book, receive](activity& ended) {
    const bool memory_is_gone = ended.memory && !ended.memory->has_buffer();
    if (ended.destroyed || (memory_is_gone && ended.what != effect::none)) {
      // One that was destroyed as its race was ending may have its message, and so a slot.
      ended.lent = {};
      return book.drop_receive(receive);
    }
    if (ended.what != effect::done) return;
    if (ended.memory) {
      return book.deliver(receive, ended.memory->bytes().first(ended.copied.size),
                          ended.copied.immediate, found_);
    }
    const std::span<const std::byte> bytes = ended.lent.bytes();
    book.deliver(receive, bytes, ended.lent.immediate(), found_);
    at.leases.push_back({std::move(ended.lent), {bytes.begin(), bytes.end()}});
  };
  if (borrows) return start(act, at.peer->recv(), &act.lent);
  start(act, at.peer->recv(act.memory->view()), &act.copied);
}

// One receive on each side, of which the first to end stops the other.
void trial::race_receives(side& at) {
  std::array<activity*, 2> racers{};
  for (const std::size_t each : {0, 1}) {
    side& reader = each == 0 ? at : opposite(at);
    if (!reader.peer) return;
    const std::size_t index = activities_.size();
    receive(reader);
    racers[each] = &activities_[index];
    note_stop(*racers[each]);
  }
  for (const std::size_t each : {0, 1}) {
    racers[each]->rival = racers[1 - each];
    if (!racers[each]->is_pending()) racers[1 - each]->stop.request_stop();
  }
  found_.count("races of receives");
}

void trial::release_lease(side& at) {
  if (at.leases.empty()) return;
  std::swap(dice_.one_of(at.leases), at.leases.back());
  auto held = std::make_shared<lease>(std::move(at.leases.back()));
  at.leases.pop_back();
  found_.require(std::ranges::equal(held->lent.bytes(), held->bytes), "a lent message changed");
  dispose_of(std::move(held));
}

void trial::flush(side& from) {
  activity& act = prepare("flush");
  act.can_be_posted = false;
  act.judge = [&from, count = from.sent.sends_started()](activity& ended) {
    if (ended.what == effect::done) from.sent.confirm(count);
  };
  start(act, from.peer->flush());
}

void trial::close(side& from) {
  note_closing(from);
  activity& act = prepare("close");
  act.can_be_posted = false;
  act.judge = [this, &from, count = from.sent.sends_started()](activity& ended) {
    if (ended.what == effect::done) from.sent.confirm(count);
    const bool had_a_reader = !broken_ && !opposite(from).gave_up;
    found_.require(!had_a_reader || ended.what != effect::unknown || ended.destroyed,
                   "though the peer read on: " + ended.failure.message());
  };
  start(act, from.peer->close());
}

}  // namespace test
