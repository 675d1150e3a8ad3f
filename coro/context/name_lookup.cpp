#include <map>
#include <optional>
#include <string>
#include <utility>

#include <cordma/coro/context/name_lookup.hpp>
#include <cordma/lib/base/fork.hpp>
#include <cordma/lib/base/process_mutex.hpp>
#include <cordma/lib/thread/background_thread.hpp>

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

void serve_lookups();

// The look-ups of the process. A thread ends as soon as no name waits, so none is ever idle. A name
// waits only while someone wants it, which bounds the queue.
class lookup_pool {
 public:
  result<> add(lookup_request& request) {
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
    forget_parent();
    if (!request.is_linked()) return;
    request.unlink();
    const auto place = queries_.find(request.where.host);
    if (place->second.requests.empty() && place->second.is_linked()) queries_.erase(place);
  }

  // For a thread, which must end if there is nothing.
  std::optional<address> take_next() {
    if (!waiting_.empty()) return take_front(waiting_).where;
    --threads_;
    return std::nullopt;
  }

  // Returns those who still want the answer.
  std::vector<std::shared_ptr<lookup_request>> finish(const std::string& host) {
    const auto place = queries_.find(host);
    std::vector<std::shared_ptr<lookup_request>> requests;
    for (lookup_request& each : place->second.requests) requests.push_back(each.shared_from_this());
    queries_.erase(place);
    return requests;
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
    auto started = start_background_thread("the name look-up", serve_lookups);
    if (!started) return threads_ == 0 ? result<>(started.error()) : result<>();
    started->detach();
    ++threads_;
    return {};
  }

  process_mark process_;
  std::map<std::string, query> queries_;  // by host
  list<query, query> waiting_;
  std::size_t threads_ = 0;
};

// Its lock also guards the hooks of the requests.
constinit process_wide<lookup_pool> lookups;

// A delivery may run on this thread and start another look-up, so it is made without the lock.
void serve_lookups() {
  while (const std::optional<address> next = lookups.lock()->take_next()) {
    const name_lookup::answer found = look_up(*next);
    const auto requests = lookups.lock()->finish(next->host);
    for (const auto& each : requests) each->send(found);
  }
}

}  // namespace

result<> name_lookup::start(strand& owner, const address& where, callback on_answer) {
  withdraw();
  request_ = std::make_shared<lookup_request>();
  request_->where = where;
  request_->owner = owner.shared_from_this();
  request_->on_answer = on_answer;
  return lookups.lock()->add(*request_);
}

name_lookup::answer name_lookup::take_answer() { return std::move(request_->found); }

void name_lookup::withdraw() {
  if (!request_) return;
  request_->on_answer = {};
  lookups.lock()->remove(*request_);
}

}  // namespace cordma::detail
