#include "tests/cost/meter.hpp"

#include <valgrind/callgrind.h>

#include <string>

namespace cost {
namespace {

// A loop may find the queue empty before it has any use for an entry. More, with no post between
// them, would be waiting, whose cost depends on the time.
constexpr int most_empty_polls = 2;

}  // namespace

// Gives the device its own calls back. A nested uncounted function would switch counting on.
class meter::aside {
 public:
  aside() { current_->table_ = current_->devices_own_; }
  ~aside() { current_->intercept(); }
};

meter::meter(far_end& peer)
    : peer_(peer), table_(peer.end().pair()->context->ops), devices_own_(table_) {
  peer_.catch_up();
  current_ = this;
  intercept();
}

meter::~meter() {
  table_ = devices_own_;
  current_ = nullptr;
}

void meter::end_run(std::size_t operations) {
  const std::string label = std::to_string(operations) + " operations";
  CALLGRIND_DUMP_STATS_AT(label.c_str());
  operations_ += operations;
  peer_.expect_total(operations_);
  test::require(!has_idled_, "the measured end spun with nothing to do");
}

void meter::intercept() {
  table_.post_send = uncounted_post_send;
  table_.post_recv = uncounted_post_recv;
  table_.poll_cq = uncounted_poll_cq;
}

void meter::after_post() {
  empty_polls_in_a_row_ = 0;
  peer_.catch_up();
}

int meter::uncounted_post_send(ibv_qp* pair, ibv_send_wr* chain, ibv_send_wr** refused) {
  const aside meanwhile;
  const int number = ibv_post_send(pair, chain, refused);
  current_->after_post();
  return number;
}

int meter::uncounted_post_recv(ibv_qp* pair, ibv_recv_wr* chain, ibv_recv_wr** refused) {
  const aside meanwhile;
  const int number = ibv_post_recv(pair, chain, refused);
  current_->after_post();
  return number;
}

int meter::uncounted_poll_cq(ibv_cq* queue, int most, ibv_wc* entries) {
  const aside meanwhile;
  const int count = ibv_poll_cq(queue, most, entries);
  int& in_a_row = current_->empty_polls_in_a_row_;
  in_a_row = count == 0 ? in_a_row + 1 : 0;
  current_->has_idled_ |= in_a_row > most_empty_polls;
  return count;
}

}  // namespace cost
