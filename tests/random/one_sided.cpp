// A trial's steps that expose, reach and revoke memory.
#include <algorithm>
#include <cstring>

#include "tests/random/trial.hpp"

namespace test {

bool trial::window::is_in_use() const {
  return takes_copied_writes || has_stray_access || std::ranges::any_of(cells, &cell::busy);
}

void trial::expose(side& owner) {
  if (owner.windows.size() == 6) return;
  window& made = owner.windows.emplace_back();
  made.takes_copied_writes = dice_.one_in(2);
  made.memory =
      std::make_unique<scratch>(bed_, made.cells.size() * window::cell_size, dice_.one_in(2));
  const auto first_cell = made.memory->bytes().first(window::cell_size);
  for (window::cell& each : made.cells) each.bytes.assign(first_cell.begin(), first_cell.end());
  activity& act = prepare("expose");
  act.judge = [&made](activity& ended) {
    if (ended.what != effect::done) return made.memory->seal();
    made.right = std::move(ended.right);
    made.region = made.right.region();
    made.state = window::phase::open;
  };
  start(act,
        owner.peer->expose(made.memory->view(),
                           with_atomics_if_any(*owner.peer, rights::read | rights::write)),
        &act.right);
}

// By each of the three ways: the operation, the exposure's destructor, and the buffer's.
void trial::revoke(side& owner) {
  if (owner.windows.empty()) return;
  window& at = dice_.one_of(owner.windows);
  if (at.state != window::phase::open || (gentle_ && at.is_in_use())) return;
  broken_ |= at.is_in_use();
  at.state = window::phase::shutting;
  if (dice_.one_in(2)) {
    activity& act = prepare("revoke");
    act.can_be_posted = false;
    act.judge = [this, &at](activity& ended) {
      if (ended.what == effect::done) shut(at);
    };
    return start(act, at.right.revoke());
  }
  if (dice_.one_in(2)) {
    at.right = {};
  } else {
    at.memory->take_buffer();
  }
  shut(at);
}

void trial::shut(window& at) {
  at.state = window::phase::shut;
  at.memory->seal();
  found_.count("exposures revoked");
}

std::optional<trial::aim> trial::take_aim(side& from) {
  std::deque<window>& windows = opposite(from).windows;
  if (windows.empty()) return std::nullopt;
  window& at = dice_.one_of(windows);
  const std::size_t index = dice_.below(at.cells.size());
  const bool late = at.state == window::phase::shut && !gentle_ && dice_.one_in(4);
  if (at.cells[index].busy || (at.state != window::phase::open && !late)) return std::nullopt;
  broken_ |= late;
  at.cells[index].busy = true;
  return aim{&at, &at.cells[index],
             at.region.subregion(index * window::cell_size, window::cell_size), late};
}

void trial::end_access(const aim& target, const activity& act) {
  target.cell->busy = false;
  target.at->has_stray_access |= act.what == effect::unknown;
  target.cell->known &= act.what != effect::unknown && target.at->state == window::phase::open;
  if (!target.late || act.name == "copied write") return;
  found_.require(act.what != effect::done, "a " + act.name + " reached a revoked exposure");
  found_.count("late accesses");
}

void trial::split_into_batch(activity& act, const remote_region& region) {
  const slice whole = act.memory->view();
  for (std::size_t at = 0; at != whole.size(); at += act.batch.back().local.size()) {
    const std::size_t length = dice_.size_up_to(whole.size() - at);
    act.batch.push_back({whole.subslice(at, length), region.subregion(at, length)});
  }
}

void trial::write(side& from) {
  const std::optional<aim> target = take_aim(from);
  if (!target) return;
  const bool copied = target->at->takes_copied_writes && dice_.one_in(2);
  const std::size_t size = 1 + dice_.size_up_to(window::cell_size - 1);
  activity& act = prepare(copied ? "copied write" : "write", size);
  const std::uint64_t seed = dice_.word();
  fill(act.memory->bytes(), seed);
  act.judge = [this, to = *target, size, seed, copied](activity& ended) {
    end_access(to, ended);
    if (ended.what != effect::done) return;
    fill(std::span(to.cell->bytes).first(size), seed);
    if (copied || !to.cell->known) return;
    const std::byte* there = &to.at->memory->bytes()[to.region.address - to.at->region.address];
    found_.require(std::memcmp(there, to.cell->bytes.data(), window::cell_size) == 0,
                   "a write resumed, but the peer's memory differs");
  };

  const slice whole = act.memory->view();
  split_into_batch(act, target->region);
  send_op operation = copied            ? from.peer->write(whole.bytes(), target->region)
                      : dice_.one_in(2) ? from.peer->write(whole, target->region)
                                        : from.peer->write(act.batch);
  if (info_.has_immediates && dice_.one_in(4))
    return start_numbered(act, from, std::move(operation), 0);
  start(act, std::move(operation));
}

void trial::read(side& from) {
  const std::optional<aim> target = take_aim(from);
  if (!target) return;
  activity& act = prepare("read", 1 + dice_.size_up_to(window::cell_size - 1));
  act.judge = [this, source = *target](activity& ended) {
    end_access(source, ended);
    if (ended.what != effect::done || !source.cell->known || !ended.memory->has_buffer()) return;
    const std::span<const std::byte> got = ended.memory->bytes();
    found_.require(std::memcmp(got.data(), source.cell->bytes.data(), got.size()) == 0,
                   "a read gave other bytes than were written");
  };
  if (dice_.one_in(2)) return start(act, from.peer->read(act.memory->view(), target->region));
  split_into_batch(act, target->region);
  start(act, from.peer->read(act.batch));
}

void trial::add_atomically(side& from) {
  if (!info_.has_atomics) return;
  const std::optional<aim> target = take_aim(from);
  if (!target) return;
  activity& act = prepare("fetch_add");
  act.judge = [this, at = *target](activity& ended) {
    end_access(at, ended);
    if (ended.what != effect::done || !at.cell->known) return;
    std::uint64_t value = 0;
    std::memcpy(&value, at.cell->bytes.data(), sizeof value);
    found_.require(ended.old_value == value++, "an atomic gave the wrong old value");
    std::memcpy(at.cell->bytes.data(), &value, sizeof value);
  };
  start(act, from.peer->fetch_add(target->region, 1), &act.old_value);
}

}  // namespace test
