// Two pairings, joined by a model of their calls and channels whose events come in a random order.
#include <doctest/doctest.h>

#include <array>
#include <deque>
#include <functional>
#include <random>
#include <utility>
#include <vector>

#include <cordma/lib/mesh/pairing.hpp>

namespace {

using cordma::detail::mesh_pairing;

class two_meshes {
 public:
  two_meshes(unsigned seed, int messages, int retirements)
      : dice_(seed), messages_(messages), retirements_(retirements) {}

  // Until nothing more can happen.
  void run() {
    for (int count = 0; count < 10'000; ++count) {
      events_.clear();
      for (const int who : {0, 1}) list_own_events(who);
      for (call& each : calls_) list_events(each);
      if (events_.empty()) return;
      events_[dice_() % events_.size()]();
      for (const int who : {0, 1}) react(who);
    }
    FAIL("it does not come to rest");
  }

  void check(bool may_have_no_channel) const {
    for (const side& each : sides_) {
      REQUIRE(each.received == messages_);
      REQUIRE(each.pairing.present_attempt() == attempt::none);
      REQUIRE(each.pairing.is_open() == (each.channels.size() == 1));
      REQUIRE((each.pairing.is_open() || (may_have_no_channel && each.channels.empty())));
    }
    REQUIRE((sides_[0].channels == sides_[1].channels));
  }

  int hellos_put_off = 0, stale_hellos_welcomed = 0, overlaps = 0;

 private:
  using attempt = mesh_pairing::attempt;
  using step = mesh_pairing::step;
  static constexpr int end_mark = -1;
  static constexpr std::size_t credits = 2;

  struct call {
    enum { hello, put_off, welcomed, confirmed, half_open, done } stage = hello;
    int caller;
    bool dropped = false;
    std::array<std::deque<int>, 2> towards;
    std::array<bool, 2> ended{};
  };
  struct side {
    bool has_sends() const { return sent != queued; }

    mesh_pairing pairing;
    call* own_call = nullptr;
    std::deque<call*> channels;
    int queued = 0, sent = 0, received = 0;
  };

  void react(int who) {
    side& me = sides_[who];
    while (me.pairing.take_closed()) me.channels.pop_front();
    if (me.pairing.begin_connect(me.has_sends()))
      me.own_call = &calls_.emplace_back(call{.caller = who});
    for (std::size_t at = 0; at < me.channels.size(); ++at)
      me.pairing.take_step(at, me.has_sends());
  }

  void list_own_events(int who) {
    side& me = sides_[who];
    if (me.queued != messages_) events_.emplace_back([&me] { ++me.queued; });
    if (me.pairing.present_attempt() == attempt::pausing) {
      events_.emplace_back([&me] { me.pairing.end_attempt(); });
    }
    if (retirements_ != 0 && me.pairing.may_retire(me.has_sends())) {
      events_.emplace_back([this, &me] { --retirements_, me.pairing.retire(); });
    }
    if (me.pairing.may_receive() && !me.channels[0]->towards[who].empty()) {
      events_.emplace_back([this, who] { receive(who); });
    }
    for (std::size_t at = 0; at < me.channels.size(); ++at) {
      const step now = me.pairing.step_under_way(at);
      const bool is_full = me.channels[at]->towards[1 - who].size() >= credits;
      if (now == step::none || (now == step::send && is_full)) continue;
      events_.emplace_back([this, who, at] { finish_step(who, at); });
    }
  }

  void receive(int who) {
    side& me = sides_[who];
    const int next = me.channels[0]->towards[who].front();
    me.channels[0]->towards[who].pop_front();
    if (next == end_mark) return me.pairing.on_drained();
    REQUIRE(next == me.received++);
  }

  void finish_step(int who, std::size_t at) {
    side& me = sides_[who];
    call& wire = *me.channels[at];
    if (me.pairing.step_under_way(at) == step::send) {
      REQUIRE(!wire.ended[who]);
      wire.towards[1 - who].push_back(me.sent++);
    } else if (!std::exchange(wire.ended[who], true)) {
      wire.towards[1 - who].push_back(end_mark);
    }
    me.pairing.on_step_done(at, false);
  }

  void list_events(call& each) {
    const bool is_over = each.stage == call::done || (each.stage == call::put_off && each.dropped);
    if (!is_over) events_.emplace_back([this, &each] { go_on_with(each); });
  }

  void go_on_with(call& each) {
    side &caller = sides_[each.caller], &callee = sides_[1 - each.caller];
    if (each.stage == call::hello) {
      const bool is_welcome = callee.pairing.on_hello(each.caller == 1);
      if (is_welcome && callee.own_call != nullptr) {
        std::exchange(callee.own_call, nullptr)->dropped = true;
      }
      each.stage = is_welcome ? call::welcomed : call::put_off;
      hellos_put_off += is_welcome ? 0 : 1;
    } else if (each.dropped) {
      REQUIRE(each.stage == call::welcomed);
      ++stale_hellos_welcomed;
      callee.pairing.end_attempt();
      each.stage = call::done;
    } else if (each.stage == call::put_off || each.stage == call::welcomed) {
      caller.pairing.on_answer(each.stage == call::welcomed);
      if (each.stage == call::put_off) caller.own_call = nullptr;
      each.stage = each.stage == call::welcomed ? call::confirmed : call::done;
    } else {
      side& opener = each.stage == call::confirmed ? callee : caller;
      REQUIRE(opener.channels.size() < mesh_pairing::most_channels);
      overlaps += opener.channels.empty() ? 0 : 1;
      opener.pairing.on_opened();
      opener.channels.push_back(&each);
      opener.own_call = nullptr;
      each.stage = each.stage == call::confirmed ? call::half_open : call::done;
    }
  }

  std::minstd_rand dice_;
  int messages_, retirements_;
  std::array<side, 2> sides_;
  std::deque<call> calls_;
  std::vector<std::function<void()>> events_;
};

}  // namespace

TEST_CASE("two meshes end with one channel, and keep their order, whatever the order of events") {
  int hellos_put_off = 0, stale_hellos_welcomed = 0, overlaps = 0;
  for (unsigned seed = 1; seed <= 2000; ++seed) {
    CAPTURE(seed);
    const int retirements = static_cast<int>(seed % 5);
    two_meshes both(seed, 1 + static_cast<int>(seed % 7) * 3, retirements);
    both.run();
    both.check(retirements != 0);
    hellos_put_off += both.hellos_put_off;
    stale_hellos_welcomed += both.stale_hellos_welcomed;
    overlaps += both.overlaps;
  }
  // The rare orders have come up.
  CHECK(hellos_put_off > 20);
  CHECK(stale_hellos_welcomed > 20);
  CHECK(overlaps > 20);
}

TEST_CASE("a pairing holds at most two channels, and calls again only once a broken one is gone") {
  using step = mesh_pairing::step;
  mesh_pairing pairing;
  for (int opened = 0; opened < 2; ++opened) {
    REQUIRE(pairing.on_hello(true));
    pairing.on_opened();
  }
  CHECK(!pairing.on_hello(false));
  CHECK(pairing.take_step(0, true) == step::end);
  CHECK(pairing.take_step(1, true) == step::send);
  pairing.on_step_done(0, true);
  pairing.on_step_done(1, true);
  CHECK(!pairing.is_open());
  while (pairing.channels() != 0) {
    CHECK(!pairing.begin_connect(true));
    CHECK(pairing.take_step(0, true) == step::none);
    pairing.on_drained();
    REQUIRE(pairing.take_step(0, true) == step::close);
    pairing.on_step_done(0, false);
    REQUIRE(pairing.take_closed());
  }
  CHECK(pairing.begin_connect(true));
}
