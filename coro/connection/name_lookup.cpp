#include <pthread.h>

#include <csignal>
#include <thread>

#include <cordma/coro/connection/name_lookup.hpp>
#include <cordma/lib/error/explain.hpp>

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

  // The thread inherits this mask, so that it never takes a signal meant for the program.
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  result<> started;
  try {
    std::thread(std::move(work)).detach();
  } catch (const std::system_error& refusal) {
    started = from_errno("starting a thread for the name look-up", refusal.code().value());
  }
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return started;
}

name_lookup::answer name_lookup::take_answer() { return std::move(errand_->found); }

}  // namespace cordma::detail
