#include <cordma/coro/context/name_lookup.hpp>
#include <cordma/coro/core/background_thread.hpp>

namespace cordma::detail {

struct name_lookup::errand {
  void deliver() {
    const std::shared_ptr<errand> alive = std::move(until_delivered);
    if (on_answer) on_answer();
  }

  callback on_answer;
  answer found;
  std::shared_ptr<errand> until_delivered;  // itself
  job delivery{callback::to<&errand::deliver>(this)};
};

name_lookup::~name_lookup() {
  if (errand_) errand_->on_answer = {};
}

result<> name_lookup::start(strand& home, const address& where, callback on_answer) {
  errand_ = std::make_shared<errand>();
  errand_->on_answer = on_answer;
  auto work = [shared = errand_, home = home.shared_from_this(), where] {
    shared->found = look_up(where);
    shared->until_delivered = shared;
    home->dispatch(shared->delivery);
  };
  auto started = start_background_thread("the name look-up", std::move(work));
  if (!started) return started.error();
  started->detach();
  return {};
}

name_lookup::answer name_lookup::take_answer() { return std::move(errand_->found); }

}  // namespace cordma::detail
