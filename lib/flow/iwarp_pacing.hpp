#pragma once

#include <cassert>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace cordma::detail {

// Decides when a request may be posted on iWARP, and where a confirmation follows it. There a send
// or a write completes once TCP has it, so a read behind it must confirm that the peer has it. And
// a send that finds no receive ends the connection, so each needs a credit.
class iwarp_pacing {
 public:
  // No more than this goes unconfirmed in one run, so that a slow link still shows progress.
  static constexpr std::size_t longest_run = std::size_t{1} << 20;

  struct terms {
    std::uint32_t read_depth = 0;
    bool confirms = false;                 // The peer has memory for a confirmation to read.
    std::optional<std::uint32_t> credits;  // unset if the peer does not count its receives
  };
  struct request {
    bool is_read = false;
    bool needs_credit = false;
    bool is_awaited = false;  // Its completion is to be reported.
    std::size_t bytes = 0;
  };

  explicit iwarp_pacing(const terms& given) : terms_(given) {}

  bool lacks_credit_for(const request& next) const {
    return next.needs_credit && terms_.credits == sends_;
  }
  // A read beyond the depth would wait in the device. On Soft-iWARP it would also hold up our
  // answers to the peer's reads, and two such sides would wait for each other.
  bool may_post(const request& next) const {
    const bool needs_a_read = next.is_read || terms_.confirms;
    return !lacks_credit_for(next) && (!needs_a_read || reads_ < terms_.read_depth);
  }
  // True if a confirmation must follow at once. One must also follow a run that is left open.
  bool post(const request& next) {
    assert(may_post(next));
    sends_ += next.needs_credit ? 1 : 0;
    if (next.is_read) return post_read(), false;
    run_bytes_ += next.bytes;
    has_open_run_ = terms_.confirms;
    return has_open_run_ && (next.is_awaited || run_bytes_ >= longest_run);
  }
  bool has_open_run() const { return has_open_run_; }

  // For a confirmation; `post` counts the other reads, which confirm just as well.
  void post_read() {
    ++reads_;
    has_open_run_ = false;
    run_bytes_ = 0;
  }
  void finish_read() { --reads_; }
  std::uint32_t reads_in_flight() const { return reads_; }

  // Takes the number of receives that the peer has posted in all, which wraps around.
  void raise_credits_to(std::uint32_t total) {
    if (terms_.credits && static_cast<std::int32_t>(total - *terms_.credits) > 0) {
      terms_.credits = total;
    }
  }

 private:
  terms terms_;
  std::uint32_t sends_ = 0;
  std::uint32_t reads_ = 0;
  std::size_t run_bytes_ = 0;
  bool has_open_run_ = false;
};

}  // namespace cordma::detail
