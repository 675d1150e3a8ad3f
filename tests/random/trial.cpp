// The course of a trial, and what holds for every operation in it.
#include "tests/random/trial.hpp"

#include <algorithm>

namespace test {
namespace {

constexpr auto time_until_a_hang = 40s;

bool says(const error& cause, std::string_view part) {
  return cause.message().find(part) != std::string::npos;
}

}  // namespace

trial::trial(bed& t, stoppable_reactor& stoppable, other_thread& other, verdict& found,
             std::uint64_t seed)
    : bed_(t), stoppable_(stoppable), other_(other), found_(found), dice_(seed) {}

task<> trial::run(std::size_t steps) {
  if (dice_.one_in(3)) co_await abandon_a_handshake();
  co_await connect();
  for (steps_left_ = steps; steps_left_ != 0;) {
    step();
    if (dice_.one_in(4)) must(co_await bed_.loop.schedule());
    if (dice_.one_in(20)) must(co_await bed_.loop.sleep_for(dice_.size_up_to(2000) * 1us));
  }
  co_await wind_up();
  audit();
}

connection_options trial::random_options() {
  static constexpr std::array<std::uint32_t, 5> depths{0, 1, 2, 8, 32};
  const std::chrono::milliseconds timeout = impatient_ ? dice_.size_up_to(5) * 1ms : 1h;
  return {.send_depth = 1 + dice_.one_of(depths),
          .recv_depth = dice_.one_of(depths),
          .connect_timeout = time_until_a_hang,
          .close_timeout = timeout,
          .cancel_grace = timeout,
          .keepalive = dice_.one_in(2) ? 3ms : 0ms};
}

task<> trial::abandon_a_handshake() {
  listener listening = bed_.listen();
  const started accepting(bed_.loop, listening.accept().timeout(dice_.size_up_to(3000) * 1us));
  const started dialing(bed_.loop, bed_.dial(listening).timeout(dice_.size_up_to(3000) * 1us));
  must(co_await bed_.loop.sleep_for(dice_.size_up_to(3000) * 1us));
  found_.count("abandoned handshakes");
}

task<> trial::connect() {
  for (side& each : sides_) each.options = random_options();
  if (is_client_stoppable_) {
    clients_own_ = std::make_unique<bed>(stoppable_.loop());
  } else if (dice_.one_in(3)) {
    clients_own_ = std::make_unique<bed>(bed_.loop, context_options{dice_.below(2) * 50us});
  }
  listener listening = bed_.listen(sides_[1].options);
  started accepting(bed_.loop, listening.accept());
  bed& origin = clients_own_ ? *clients_own_ : bed_;
  started dialing(origin.loop, origin.dial(listening, sides_[0].options));
  connection server = must(co_await accepting.outcome());
  co_await until(bed_.loop, [&] { return dialing.done(); });
  connection client = must(co_await dialing.outcome());
  must(co_await bed_.loop.schedule());
  info_ = client.info();
  can_withdraw_ = can_withdraw(client);
  sides_[0].peer = std::make_shared<connection>(std::move(client));
  sides_[1].peer = std::make_shared<connection>(std::move(server));
  found_.count("connections");
}

void trial::step() {
  static constexpr std::pair<std::size_t, void (trial::*)(side&)> choices[] = {
      {250, &trial::send},          {250, &trial::receive},
      {150, &trial::release_lease}, {20, &trial::flush},
      {25, &trial::expose},         {10, &trial::revoke},
      {80, &trial::write},          {60, &trial::read},
      {30, &trial::add_atomically}, {40, &trial::stop_one},
      {8, &trial::destroy_buffer},  {10, &trial::destroy_operation},
      {1, &trial::close},           {1, &trial::destroy_connection},
      {1, &trial::abort},           {1, &trial::destroy_context},
      {30, &trial::race_receives},  {6, &trial::stop_peer}};
  // A connection that may have ended has less to show.
  steps_left_ -= std::min<std::size_t>(steps_left_, may_end() ? 4 : 1);
  std::size_t total = 0;
  for (const auto& each : choices) total += each.first;
  std::size_t roll = dice_.below(total);
  const auto* chosen = choices;
  for (; roll >= chosen->first; ++chosen) roll -= chosen->first;
  if (side& actor = dice_.one_of(sides_); actor.peer) (this->*chosen->second)(actor);
}

// One side leaves, unless one has already. The other reads to the end, and then leaves too.
task<> trial::wind_up() {
  winding_up_ = true;
  if (!sides_[0].gave_up && !sides_[1].gave_up) {
    side& leaver = dice_.one_of(sides_);
    dice_.one_in(2) ? close(leaver) : destroy_connection(leaver);
  }
  for (side& each : sides_) {
    if (each.gave_up) continue;
    for (error end; !end.code();) {
      while (!each.leases.empty()) release_lease(each);
      receive(each);
      const activity& reading = activities_.back();
      const auto has_ended = [&] {
        while (!each.leases.empty()) release_lease(each);
        return !reading.is_pending();
      };
      if (!co_await patiently_until(has_ended)) break;
      end = reading.failure;
    }
  }
  co_await patiently_until([&] { return pending_activity() == nullptr; });
  // A touch that is yet to come gets its chance.
  must(co_await bed_.loop.sleep_for(1ms));
}

task<bool> trial::patiently_until(std::function<bool()> condition) {
  const auto deadline = std::chrono::steady_clock::now() + time_until_a_hang;
  for (auto pause = 0us; !condition(); pause = std::min(2 * pause + 1us, 2000us)) {
    if (std::chrono::steady_clock::now() > deadline) {
      found_.require(false, "a " + pending_activity()->name + " hangs");
      co_return false;
    }
    must(co_await bed_.loop.sleep_for(pause));
  }
  co_return true;
}

void trial::audit() {
  for (activity& each : activities_) {
    found_.require(each.resumes == (each.destroyed ? 0 : 1),
                   "a " + each.name + " resumed " + std::to_string(each.resumes) + " times");
    if (each.memory) each.memory->audit(found_);
  }
  for (side& each : sides_) {
    if (!broken_ && each.gave_up) each.sent.confirm(each.sent.sends_started());
    each.sent.audit(!opposite(each).gave_up, found_);
    while (!each.leases.empty()) release_lease(each);
    for (window& one : each.windows) {
      one.right = {};
      one.memory->audit(found_);
    }
  }
}

activity& trial::prepare(const char* name, std::optional<std::size_t> memory_size) {
  activity& act = activities_.emplace_back();
  act.name = name;
  if (memory_size) act.memory = std::make_unique<scratch>(bed_, *memory_size, dice_.one_in(6));
  return act;
}

std::optional<std::chrono::microseconds> trial::random_timeout(activity& act) {
  if (winding_up_ || !dice_.one_in(5)) return std::nullopt;
  note_stop(act);
  return dice_.size_up_to(2000) * 1us;
}

void trial::note_stop(activity& act) {
  act.may_be_stopped = true;
  broken_ |= impatient_ && may_abort(act);
}

// Now and then it must beat a sleep.
task<> trial::maybe_raced(activity& act, task<> work) {
  if (winding_up_ || !dice_.one_in(10)) return work;
  note_stop(act);
  found_.count("races with a sleep");
  const auto sleep = [](reactor& loop, std::chrono::microseconds length) -> task<> {
    (void)co_await loop.sleep_for(length);
  };
  const auto race = [](std::vector<task<>> all) -> task<> { co_await when_any(std::move(all)); };
  return race(tasks(std::move(work), sleep(bed_.loop, dice_.size_up_to(2000) * 1us)));
}

void trial::launch(activity& act, task<> work) {
  foreign running = drive(act, std::move(work).stop_on(act.stop.get_token()));
  act.frame.emplace(std::move(running));
}

foreign trial::drive(activity& act, task<> work) {
  co_await work;
  ++act.resumes;
  conclude(act);
  // From inside a continuation, unless that is of the reactor within the other's turn.
  if (steps_left_ != 0 && dice_.one_in(4) && !stoppable_.is_in_turn()) step();
}

void trial::conclude(activity& act) {
  act.what = effect_of(act);
  static constexpr std::array names{"", " done", " withdrawn", " cut short"};
  found_.count(act.name + names[static_cast<std::size_t>(act.what)]);
  if (!act.batch.empty() && says(act.failure, "of the batch")) found_.count("batches cut short");
  act.judge(act);
  if (act.rival != nullptr) act.rival->stop.request_stop();
  if (act.memory) act.memory->seal();
}

effect trial::effect_of(const activity& act) {
  if (act.destroyed) return effect::unknown;
  const error& cause = act.failure;
  if (!cause.code()) return effect::done;
  if (act.expected_refusal && cause == *act.expected_refusal) return effect::none;
  const bool withdrawn = (cause == errc::cancelled || cause == errc::timed_out) &&
                         !says(cause, "aborted") && !says(cause, "close_timeout");
  const bool explained = may_end() || (withdrawn && act.may_be_stopped);
  found_.require(explained, "for no reason: " + cause.message());
  found_.require(cause != errc::invalid_argument && cause != errc::protocol_error &&
                     cause != errc::message_too_large && cause != errc::resource_limit,
                 "the wrong cause: " + cause.message());
  return withdrawn && !says(cause, "may have been carried out") ? effect::none : effect::unknown;
}

}  // namespace test
