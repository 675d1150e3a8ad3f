#include <map>
#include <mutex>
#include <string>
#include <utility>

#include <cordma/coro/context/name_lookup.hpp>
#include <cordma/coro/core/background_thread.hpp>
#include <cordma/lib/base/fork.hpp>

namespace cordma::detail {

struct lookup_request : list_hook<lookup_request>, std::enable_shared_from_this<lookup_request> {
  // On a look-up thread. The answer may be for an address with another port and scheme.
  void send(name_lookup::answer shared) {
    found = std::move(shared);
    if (found) {
      for (endpoint& each : *found)
        each = {each.ip.with_port(where.port), where.name, where.scheme};
    }
    until_delivered = shared_from_this();
    owner->dispatch(delivery);
  }

  void deliver() {
    const std::shared_ptr<lookup_request> alive = std::move(until_delivered);
    if (on_answer) on_answer();
  }

  address where;
  std::shared_ptr<strand> owner;
  callback on_answer;
  name_lookup::answer found;
  std::shared_ptr<lookup_request> until_delivered;  // itself
  job delivery{callback::to<&lookup_request::deliver>(this)};
};

namespace {

// The look-ups of the process. A thread ends as soon as no name waits, so none is ever idle. A name
// waits only while someone wants it, which bounds the queue.
class lookup_pool {
 public:
  static lookup_pool& instance() {
    static auto* const only = new lookup_pool;  // Its threads may run on while the process exits.
    return *only;
  }

  result<> add(lookup_request& request) {
    const std::lock_guard lock(mutex_);
    forget_parent();
    const auto [place, is_new] = queries_.try_emplace(request.where.host);
    query& asked = place->second;
    if (is_new) {
      if (auto started = add_thread(); !started) {
        queries_.erase(place);
        return started;
      }
      asked.where = request.where;
      waiting_.push_back(asked);
    }
    asked.requests.push_back(request);
    return {};
  }

  void remove(lookup_request& request) {
    const std::lock_guard lock(mutex_);
    forget_parent();
    if (!request.is_linked()) return;
    request.unlink();
    const auto place = queries_.find(request.where.host);
    if (place->second.requests.empty() && place->second.is_linked()) queries_.erase(place);
  }

 private:
  // It is linked while it waits for a thread.
  struct query : list_hook<query> {
    address where;
    list<lookup_request, lookup_request> requests;
  };

  // A forked child has none of the threads, and must not wait for their answers.
  void forget_parent() {
    if (!process_.is_inherited()) return;
    queries_.clear();
    threads_ = 0;
    process_ = {};
  }

  // It fails only if there is no thread at all to serve the queue.
  result<> add_thread() {
    if (threads_ == most_lookup_threads) return {};
    auto started = start_background_thread("the name look-up", [this] {
      while (const query* next = take_next()) answer(*next);
    });
    if (!started) return threads_ == 0 ? result<>(started.error()) : result<>();
    started->detach();
    ++threads_;
    return {};
  }

  const query* take_next() {
    const std::lock_guard lock(mutex_);
    if (!waiting_.empty()) return &take_front(waiting_);
    --threads_;
    return nullptr;
  }

  // A delivery may run on this thread and start another look-up, so it is made without the lock.
  void answer(const query& running) {
    const name_lookup::answer found = look_up(running.where);
    for (const auto& each : retire(running)) each->send(found);
  }

  std::vector<std::shared_ptr<lookup_request>> retire(const query& done) {
    const std::lock_guard lock(mutex_);
    const auto place = queries_.find(done.where.host);
    std::vector<std::shared_ptr<lookup_request>> requests;
    for (lookup_request& each : place->second.requests) requests.push_back(each.shared_from_this());
    queries_.erase(place);
    return requests;
  }

  std::mutex mutex_;  // guards the rest, and the hooks of the requests
  process_mark process_;
  std::map<std::string, query> queries_;  // by host
  list<query, query> waiting_;
  std::size_t threads_ = 0;
};

}  // namespace

result<> name_lookup::start(strand& owner, const address& where, callback on_answer) {
  withdraw();
  request_ = std::make_shared<lookup_request>();
  request_->where = where;
  request_->owner = owner.shared_from_this();
  request_->on_answer = on_answer;
  return lookup_pool::instance().add(*request_);
}

name_lookup::answer name_lookup::take_answer() { return std::move(request_->found); }

void name_lookup::withdraw() {
  if (!request_) return;
  request_->on_answer = {};
  lookup_pool::instance().remove(*request_);
}

}  // namespace cordma::detail
