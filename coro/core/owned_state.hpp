#pragma once

#include <memory>

#include <cordma/coro/core/op_plan.hpp>
#include <cordma/coro/core/scheduler.hpp>

namespace cordma::detail {

// The state behind a public class, such as a connection. It is made with `new`, hands out one
// state_handle, and is destroyed on its strand.
class owned_state : public disposable {
 public:
  // From any thread, once.
  state_handle make_handle() { return state_handle(cell_); }
  scheduler& get_scheduler() const { return *scheduler_; }

 protected:
  explicit owned_state(std::shared_ptr<scheduler> owner);
  ~owned_state() override;

  // Called on the strand, after which no operation starts.
  virtual void on_handle_released() = 0;
  bool has_handle() const { return has_handle_; }
  // For a state that is reused. It begins with `withhold_handle`, and has one handle at a time.
  void withhold_handle() { has_handle_ = false; }
  state_handle renew_handle() { return has_handle_ = true, make_handle(); }
  // It goes after the present turn or job, so the caller may go on using it until then.
  void destroy_later();

 private:
  friend state_handle;
  void release();

  std::shared_ptr<scheduler> scheduler_;
  op_target& cell_;
  bool has_handle_ = true;
  job release_job_{callback::to<&owned_state::release>(this)};
};

}  // namespace cordma::detail
