#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include <cordma/lib/flow/iwarp_pacing.hpp>
#include <cordma/lib/rdma/device.hpp>
#include <cordma/lib/transport/verbs/iwarp_hello.hpp>
#include <cordma/lib/transport/verbs/iwarp_status.hpp>

namespace cordma::detail {

// Stands between a send_queue and an iWARP queue pair, and makes that behave as on InfiniBand: a
// send waits for the peer's receive, and requests complete in order, once the peer has them. With a
// peer that sent no hello it can keep only the order.
class iwarp_send_queue : immovable {
 public:
  // The requests of the connection itself.
  enum class signal : std::uint8_t {
    ready,     // the client's first message, which is empty and needs no credit
    nothing,   // an empty write
    farewell,  // sets that word of the peer's status
  };
  static constexpr std::uint32_t most_signals = 12;

  struct shape {
    std::uint64_t owner;
    std::uint32_t depth;  // of the send_queue
    std::uint32_t max_gather;
    std::uint32_t max_inline;
    std::uint32_t read_depth;
  };

  // How many more requests than that depth the queue pair must hold.
  static std::uint32_t extra_requests(const device_traits& own) {
    return most_signals + own.max_reads_issued;
  }

  iwarp_send_queue(const shape& limits, const device& adapter, const iwarp_status& status,
                   const std::optional<iwarp_hello>& peer);

  // Copies the chain, in which nothing may be inline.
  void add(const ibv_send_wr* chain);
  // False if there are too many unfinished.
  bool add(signal kind);

  // Returns what may be posted now, or null. With `asks_for_credits`, a send that lacks its credit
  // gets a confirmation that will bring the peer's count.
  result<ibv_send_wr*> take_chain(bool asks_for_credits);
  // Gives the wr_id of the last signalled request that the entry finishes, if any.
  result<std::optional<std::uint64_t>> on_completion(const ibv_wc& entry);

  bool is_idle() const { return finished_ == added_; }
  bool awaits_the_peer() const { return pacing_.reads_in_flight() != 0; }
  // Whether a send lacks its credit, and nothing that is under way will bring one.
  bool is_starved() const;
  std::uint64_t posted() const { return posted_; }
  bool has_unfinished_access() const;  // a read or a write that is posted

 private:
  struct request {
    ibv_send_wr posting;
    iwarp_pacing::request traits;
    std::uint64_t given_id;
    memory_region target;  // of a read, where that must be remotely writable
    bool is_signal;
    bool has_completed;
  };
  struct confirmation {
    ibv_send_wr posting;
    ibv_sge entry;
  };

  request& at(std::uint64_t number) { return requests_[number % requests_.size()]; }
  const request& at(std::uint64_t number) const { return requests_[number % requests_.size()]; }
  request& append(const ibv_send_wr& given);
  result<> open_target(request& read);
  ibv_send_wr& make_confirmation();
  std::size_t answer_at(std::uint64_t confirmation_number) const;
  result<std::optional<std::uint64_t>> finish_completed();

  shape limits_;
  const device& adapter_;
  const iwarp_status& status_;
  std::optional<remote_place> peer_status_;
  iwarp_pacing pacing_;
  std::vector<request> requests_;
  std::vector<ibv_sge> entries_;
  std::vector<confirmation> confirmations_;
  // Requests are numbered from 1.
  std::uint64_t added_ = 0, posted_ = 0, confirmed_ = 0, finished_ = 0;
  std::uint64_t confirmations_posted_ = 0, confirmations_answered_ = 0;
  std::uint32_t signals_ = 0;
};

}  // namespace cordma::detail
