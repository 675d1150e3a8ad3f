#include <cassert>
#include <deque>
#include <vector>

#include <cordma/coro/core/owned_state.hpp>
#include <cordma/lib/base/process_mutex.hpp>

namespace cordma::detail {
namespace {

// An operation that outlives its object still reads the cell, so none is ever freed.
class cell_pool {
 public:
  op_target& take() {
    if (unused_.empty()) return all_.emplace_back();
    op_target& cell = *unused_.back();
    unused_.pop_back();
    return cell;
  }
  void give_back(op_target& cell) { unused_.push_back(&cell); }

 private:
  std::deque<op_target> all_;
  std::vector<op_target*> unused_;
};

constinit process_wide<cell_pool> target_cells;

}  // namespace

void state_handle::release() {
  owned_state& state = *get<owned_state>();
  state.scheduler_->dispatch(state.release_job_);
}

owned_state::owned_state(std::shared_ptr<scheduler> owner)
    : scheduler_(std::move(owner)), cell_(target_cells.lock()->take()) {
  cell_.owner = scheduler_.get();
  cell_.object = this;
}

owned_state::~owned_state() { target_cells.lock()->give_back(cell_); }

void owned_state::release() {
  ++cell_.generation;
  has_handle_ = false;
  on_handle_released();
}

void owned_state::destroy_later() {
  assert(!has_handle_ && scheduler_->is_current());
  scheduler_->dispose_of(*this);
}

}  // namespace cordma::detail
