#pragma once

#include <infiniband/verbs.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>

#include <cordma/lib/base/timer.hpp>
#include <cordma/lib/transport/verbs/iwarp_send_queue.hpp>

namespace cordma::detail {

// What a connection needs on iWARP beyond its queues: a safe first message, the asking for credits,
// a limit on the peer's silence, and a close that can be told from a failure.
class iwarp_session : immovable {
 public:
  // As long as RoCE tries, for each run of the longest that iwarp_pacing lets go unconfirmed.
  static constexpr std::chrono::seconds longest_silence{4};

  struct hooks {
    callback post;        // It must call `take_chain`.
    callback on_silence;  // The peer is lost.
  };

  iwarp_session(iwarp_status status, timer_queue& timers, std::size_t max_transfer, hooks link);

  // Call it with each batch of receives that has been posted, but not with the one for `ready`.
  void add_receives(std::uint32_t posted) { status_.add_receives(posted); }
  iwarp_hello own_hello(bool shares_receives) const;
  // Once the peer's private data is known.
  void begin(const iwarp_send_queue::shape& limits, const device& adapter,
             const std::optional<iwarp_hello>& peer, bool is_client);

  // Takes a chain of the send_queue's, which may be null, and returns the chain to post, or null.
  result<ibv_send_wr*> take_chain(const ibv_send_wr* added);
  // As that of iwarp_send_queue.
  result<std::optional<std::uint64_t>> on_completion(const ibv_wc& entry);
  void on_message() { has_heard_ = has_progressed_ = true; }

  // Call it after each event, once all of the user's requests have finished. It gives true once,
  // when it is time to disconnect.
  bool take_leave();
  bool has_disconnected() const { return leave_ == leave::disconnected; }
  // Why the connection has ended, which iWARP does not say.
  error explain_hang_up(bool receives_are_used_up, bool device_saw_a_fault) const;
  error explain_silence() const;

 private:
  enum class leave : std::uint8_t { not_begun, farewell, last_round, disconnected };

  void repeat_first_words();
  void plan_asking_for_credits();
  void ask_for_credits();
  void check_progress();

  iwarp_status status_;
  timer_queue& timers_;
  hooks link_;
  std::chrono::milliseconds silence_limit_;
  std::optional<iwarp_send_queue> sends_;
  bool peer_is_cordma_ = false;
  leave leave_ = leave::not_begun;

  timer repeat_{callback::to<&iwarp_session::repeat_first_words>(this)};
  std::chrono::milliseconds repeat_delay_{2};
  bool has_heard_ = false;

  timer ask_{callback::to<&iwarp_session::ask_for_credits>(this)};
  std::chrono::microseconds ask_delay_{0};
  bool asks_now_ = true;

  timer watch_{callback::to<&iwarp_session::check_progress>(this)};
  int silent_checks_ = 0;
  bool has_progressed_ = false;
};

}  // namespace cordma::detail
