#include <sys/eventfd.h>

#include <atomic>
#include <cerrno>
#include <utility>

#include <cordma/lib/base/file_descriptor.hpp>
#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/thread/background_thread.hpp>
#include <cordma/lib/transport/verbs/background_call.hpp>

namespace cordma::detail {
namespace {

constinit std::atomic<int> background_calls = 0;

// Counts towards the limit for as long as it lives.
struct counted_call : immovable {
  counted_call() { ++background_calls; }
  ~counted_call() { --background_calls; }
};

}  // namespace

int background_calls_under_way() { return background_calls; }

struct background_call::outcome {
  counted_call count;
  file_descriptor signal;
  error failure;
  std::atomic<bool> has_returned = false;
};

result<> background_call::start(watcher& reactor, std::function<result<>()> call) {
  if (background_calls >= most_background_calls) {
    return error(errc::resource_limit, text(most_background_calls,
                                            " connects are waiting in the kernel already, some "
                                            "perhaps for hosts that do not answer"));
  }
  auto fresh = std::make_shared<outcome>();
  fresh->signal =
      file_descriptor::opened_by([] { return ::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); });
  if (!fresh->signal) return from_errno("eventfd", errno);
  auto watch = reactor.watch(fresh->signal.get(), callback::to<&background_call::on_signal>(this));
  if (!watch) return watch.error();
  auto started = start_background_thread("an rdmacm call", [fresh, call = std::move(call)] {
    fresh->failure = call().error();
    fresh->has_returned.store(true, std::memory_order_release);
    ::eventfd_write(fresh->signal.get(), 1);
  });
  if (!started) return started.error();
  forget();
  outcome_ = std::move(fresh);
  watch_ = std::move(*watch);
  thread_ = std::move(*started);
  return {};
}

void background_call::on_signal() {
  if (!outcome_->has_returned.load(std::memory_order_acquire)) return;
  failure_ = std::move(outcome_->failure);
  forget();
  on_return_();
}

void background_call::forget() {
  watch_.reset();
  outcome_.reset();
  if (thread_.joinable()) thread_.detach();
}

void background_call::dispose_of(std::shared_ptr<void> objects) {
  watch_.reset();
  outcome_.reset();
  struct remains {
    ~remains() {
      if (call.joinable()) call.join();
    }
    counted_call count;
    std::shared_ptr<void> objects;
    std::thread call;
  };
  auto* const left = new remains{{}, std::move(objects), std::move(thread_)};
  if (auto started = start_background_thread("an abandoned connect", [left] { delete left; })) {
    started->detach();
  } else {
    delete left;
  }
}

}  // namespace cordma::detail
