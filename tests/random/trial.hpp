#pragma once

#include <array>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "tests/random/activity.hpp"
#include "tests/random/ledger.hpp"
#include "tests/random/other_thread.hpp"
#include "tests/support/dice.hpp"
#include "tests/support/stoppable_reactor.hpp"

namespace test {

// One connection from its handshake to its end: random steps on both sides, and what each may give.
class trial {
 public:
  trial(bed& t, stoppable_reactor& stoppable, other_thread& other, verdict& found,
        std::uint64_t seed);

  task<> run(std::size_t steps);

 private:
  // The model of an exposed slice. Each cell takes one operation at a time, so its bytes are known.
  struct window {
    static constexpr std::size_t cell_size = 40'000;  // over any piece that a transport copies
    struct cell {
      std::vector<std::byte> bytes;
      bool busy = false;
      bool known = true;
    };
    enum class phase { opening, open, shutting, shut };

    bool is_in_use() const;

    std::unique_ptr<scratch> memory;
    exposure right;
    remote_region region;
    std::array<cell, 3> cells;
    phase state = phase::opening;
    bool takes_copied_writes = false;  // Nobody is told when those are done.
    bool has_stray_access = false;     // One that was cut short may still be on its way.
  };
  struct lease {
    message lent;
    std::vector<std::byte> bytes;
  };
  struct side {
    connection_options options;
    std::shared_ptr<connection> peer;
    std::deque<window> windows;
    std::vector<lease> leases;
    ledger sent;
    bool gave_up = false;  // It reads no more: it closed, aborted, or was destroyed.
  };
  // Where a one-sided operation goes.
  struct aim {
    window* at;
    window::cell* cell;
    remote_region region;
    bool late;
  };

  // trial.cpp
  connection_options random_options();
  task<> abandon_a_handshake();
  task<> connect();
  void step();
  task<> wind_up();
  task<bool> patiently_until(std::function<bool()> condition);
  void audit();
  activity& prepare(const char* name, std::optional<std::size_t> memory_size = {});
  template <class Operation, class Value = void>
  void start(activity& act, Operation operation, Value* value = nullptr);
  std::optional<std::chrono::microseconds> random_timeout(activity& act);
  task<> maybe_raced(activity& act, task<> work);
  void launch(activity& act, task<> work);
  foreign drive(activity& act, task<> work);
  void conclude(activity& act);
  effect effect_of(const activity& act);
  void note_stop(activity& act);
  side& opposite(const side& one) { return sides_[&one == sides_.data() ? 1 : 0]; }
  // Whether stopping or destroying it may abort the connection.
  bool may_abort(const activity& act) const { return act.can_be_posted && !can_withdraw_; }
  bool may_end() const { return broken_ || sides_[0].gave_up || sides_[1].gave_up; }

  // messages.cpp
  void send(side& from);
  void start_numbered(activity& act, side& from, send_op operation, std::size_t size);
  void receive(side& at);
  void race_receives(side& at);
  void release_lease(side& at);
  void flush(side& from);
  void close(side& from);

  // one_sided.cpp
  void expose(side& owner);
  void revoke(side& owner);
  void shut(window& at);
  std::optional<aim> take_aim(side& from);
  void end_access(const aim& target, const activity& act);
  void split_into_batch(activity& act, const remote_region& region);
  void write(side& from);
  void read(side& from);
  void add_atomically(side& from);

  // disturbances.cpp
  activity* pending_activity();
  void stop_one(side&);
  void stop_peer(side&);
  void destroy_operation(side&);
  void destroy_buffer(side&);
  void destroy_connection(side& at);
  void destroy_context(side&);
  void abort(side& at);
  void note_closing(side& at);
  bool draws_other_thread(std::size_t one_in);
  void dispose_of(std::shared_ptr<void> object);

  bed& bed_;
  stoppable_reactor& stoppable_;
  other_thread& other_;
  verdict& found_;
  dice dice_;
  const bool gentle_ = dice_.one_in(2);  // It does nothing that may abort the connection.
  const bool impatient_ = !gentle_ && dice_.one_in(2);  // cancel_grace and close_timeout are short
  bool broken_ = false;                                 // It may have been aborted.
  const bool is_client_stoppable_ = dice_.one_in(4);
  connection_info info_{};
  bool can_withdraw_ = false;
  bool winding_up_ = false;
  std::size_t steps_left_ = 0;
  std::unique_ptr<bed> clients_own_;
  std::array<side, 2> sides_;
  std::deque<activity> activities_;
};

template <class Operation, class Value>
void trial::start(activity& act, Operation operation, Value* value) {
  if (const auto limit = random_timeout(act)) {
    if (dice_.one_in(2) && act.name != "close") {  // Past its deadline, it would not even begin.
      const auto deadline = std::chrono::steady_clock::now() + *limit;
      return launch(act, attempt(std::move(operation).deadline(deadline), act.failure, value));
    }
    return launch(act, attempt(std::move(operation).timeout(*limit), act.failure, value));
  }
  launch(act, maybe_raced(act, attempt(std::move(operation), act.failure, value)));
}

}  // namespace test
