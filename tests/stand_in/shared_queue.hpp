#pragma once

#include <boost/circular_buffer.hpp>
#include <infiniband/verbs.h>

#include <cstdint>
#include <utility>

#include "tests/stand_in/events.hpp"
#include "tests/stand_in/requests.hpp"

namespace stand_in {

// A shared receive queue, for receives of one entry each.
class shared_queue : public ibv_srq {
 public:
  shared_queue(ibv_pd& domain, std::uint32_t depth)
      : ibv_srq{.context = domain.context, .pd = &domain}, receives_(depth) {}

  // Gives an errno, or 0.
  int add(const ibv_recv_wr& request);
  // False if there is none.
  bool take(receive_request& oldest);
  // Lets the requests that found none try again.
  void wake_senders();
  void break_down();
  std::size_t size() const { return receives_.size(); }

  int users = 0;
  event_debt debt;

 private:
  boost::circular_buffer<std::pair<std::uint64_t, ibv_sge>> receives_;
  bool awaited_ = false;
  bool broken_ = false;
};

inline shared_queue& shared_queue_of(ibv_srq* native) {
  return *static_cast<shared_queue*>(native);
}

// An entry point, through ibv_context::ops.
int post_shared_receives(ibv_srq* queue, ibv_recv_wr* chain, ibv_recv_wr** refused);

}  // namespace stand_in
