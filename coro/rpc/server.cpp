#include <algorithm>
#include <atomic>
#include <deque>
#include <exception>
#include <stop_token>

#include <cordma/coro/rpc/server.hpp>
#include <cordma/coro/rpc/server_worker.hpp>
#include <cordma/lib/error/explain.hpp>

namespace cordma {
namespace detail {
namespace {

// Ends only when it is stopped. A stop token is how one thread tells another here.
op<void> until_stopped(scheduler& owner) {
  static constexpr op_type type{"run", [](operation&) {}};
  return {type, owner.target};
}

}  // namespace

// Accepts clients, and hands each to the worker of one context. Each worker lives in a task on its
// own reactor, so that the end of that reactor stops and awaits its handlers.
class server_state : immovable {
 public:
  server_state(const std::shared_ptr<context_state>& home, listener listening,
               const rpc::server_options& options)
      : target{&home->get_scheduler(), this},
        address(listening.address()),
        listener_(std::move(listening)),
        options_(options) {
    options_.connection = {};  // The listener has them, and their views may not last.
    add_context(home);
  }

  void require_not_running(const char* call) const {
    if (!has_run_) return;
    throw failure(error_access::during(call, {errc::invalid_argument, "run() has begun"}));
  }
  void add_context(const std::shared_ptr<context_state>& added) {
    if (slots_.size() < options_.max_calls) slots_.emplace_back(added);  // Each needs a place.
  }

  static task<> run(std::shared_ptr<server_state> self);

  void start_drain(operation& started) {
    drain_.request_stop();
    if (is_running_) return drainers_.push_back(started);
    listener_.close();
    started.succeed();
  }
  void stop() {
    stop_.request_stop();
    if (!has_run_) listener_ = {};
  }

  const op_target target;
  const std::string address;
  method_table methods;

 private:
  struct worker_slot {
    explicit worker_slot(std::shared_ptr<context_state> given) : context(std::move(given)) {}

    const std::shared_ptr<context_state> context;
    server_worker* worker = nullptr;  // Used on that context's strand.
    std::atomic<bool> has_ended = false;
  };

  // A worker, for as long as its task lives.
  class scoped_worker : context_member, immovable {
   public:
    scoped_worker(server_state& server, std::size_t index)
        : slot_(server.slots_[index]),
          worker_(std::make_shared<server_worker>(slot_.context, server.methods, server.options_,
                                                  index, server.slots_.size())) {
      slot_.worker = worker_.get();
      is_set(slot_.context->refusal()) ? close({}) : slot_.context->add(*this);
    }
    ~scoped_worker() {
      slot_.has_ended = true;
      slot_.worker = nullptr;
      if (!slot_.context->get_scheduler().is_inherited()) worker_->shut_down();
    }

    std::stop_source context_closed;

   private:
    void close(const error&) override {
      context_member::unlink();
      context_closed.request_stop();
    }

    worker_slot& slot_;
    std::shared_ptr<server_worker> worker_;
  };

  struct run_guard : immovable {
    explicit run_guard(server_state& running) : server(running) { server.is_running_ = true; }
    ~run_guard() {
      server.stop_.request_stop();
      server.home().call([this] {
        server.is_running_ = false;
        server.listener_.close();
        server.drainers_.finish_all();
      });
    }
    server_state& server;
  };

  scheduler& home() const { return slots_.front().context->get_scheduler(); }
  static task<> work(std::shared_ptr<server_state> self, std::size_t index,
                     std::weak_ptr<void> run);
  static task<> take_client(std::shared_ptr<server_state> self, worker_slot& slot,
                            connection_request client, std::shared_ptr<void> seat);
  void hand_over(const std::shared_ptr<server_state>& self, connection_request client);

  listener listener_;
  rpc::server_options options_;
  std::deque<worker_slot> slots_;
  std::size_t next_slot_ = 0;
  const std::shared_ptr<void> seats_ = std::make_shared<char>();  // Each client holds a copy.
  std::stop_source drain_, stop_;
  std::atomic<bool> has_run_ = false;
  bool is_running_ = false;
  operation_queue drainers_;
};

task<> server_state::run(std::shared_ptr<server_state> self) {
  if (!self) throw failure({errc::invalid_argument, "the server is empty or moved from"});
  if (self->has_run_.exchange(true)) self->require_not_running("run");
  if (self->stop_.stop_requested()) co_return;
  (co_await schedule_on(self->home())).value();
  const run_guard running(*self);
  const std::stop_token inherited = *co_await current_stop_token();
  const std::stop_callback forward(inherited, stop_forwarder{self->stop_});
  std::stop_source workers_ended;
  std::shared_ptr<void> workers(self.get(),
                                [workers_ended](void*) { stop_forwarder{workers_ended}(); });
  for (std::size_t index = 0; index < self->slots_.size(); ++index) {
    spawn_on(self->slots_[index].context->get_scheduler(), work(self, index, workers),
             self->stop_.get_token());
  }
  any_stop_token ending;
  ending.add(self->drain_.get_token());
  ending.add(self->stop_.get_token());
  error cause;
  while (!is_set(cause)) {
    auto client = co_await self->listener_.next_request().stop_on(ending.token());
    client ? self->hand_over(self, std::move(*client)) : void(cause = client.error());
  }
  self->listener_.close();
  const bool was_asked = ending.token().stop_requested();
  if (!was_asked) self->stop_.request_stop();
  workers.reset();
  std::ignore = co_await until_stopped(self->home()).shielded().stop_on(workers_ended.get_token());
  if (!was_asked && cause != errc::cancelled) throw failure(cause);
}

// It holds the run back from its end only once it has started, which on an idle reactor is never.
task<> server_state::work(std::shared_ptr<server_state> self, std::size_t index,
                          std::weak_ptr<void> run) {
  const std::shared_ptr<void> running = run.lock();
  if (!running) co_return;
  worker_slot& slot = self->slots_[index];
  scoped_worker own(*self, index);
  const std::stop_token closed = own.context_closed.get_token();
  std::ignore = co_await until_stopped(slot.context->get_scheduler())
                    .stop_on(self->drain_.get_token())
                    .stop_on(closed);
  slot.has_ended = true;
  slot.worker->drain();
  std::ignore = co_await slot.worker->until_idle().stop_on(closed);
  slot.worker->stop();
  std::ignore = co_await slot.worker->until_idle().shielded();
}

void server_state::hand_over(const std::shared_ptr<server_state>& self, connection_request client) {
  const auto reject = [&](std::string_view why) { client.reject(std::as_bytes(std::span(why))); };
  if (std::cmp_greater(seats_.use_count(), options_.max_clients)) return reject("too many clients");
  for (std::size_t tried = 0; tried < slots_.size(); ++tried) {
    worker_slot& next = slots_[next_slot_++ % slots_.size()];
    scheduler& owner = next.context->get_scheduler();
    if (next.has_ended || owner.is_closed()) continue;
    return spawn_on(owner, take_client(self, next, std::move(client), seats_), stop_.get_token());
  }
  reject("the server is shutting down");
}

// A failure is that client's alone, and the context has reported it.
task<> server_state::take_client(std::shared_ptr<server_state> self, worker_slot& slot,
                                 connection_request client, std::shared_ptr<void> seat) {
  auto fresh =
      co_await accept_in(std::move(client), slot.context).stop_on(self->drain_.get_token());
  if (fresh && slot.worker != nullptr) slot.worker->add_client(std::move(*fresh), std::move(seat));
}

}  // namespace detail

using namespace detail;

namespace rpc {

result<server> server::open(context& home, std::string_view address, server_options options) {
  result<> usable = check_rpc_options(options.connection, options.max_message_size);
  if (options.max_calls == 0 || options.max_clients == 0 ||
      std::min(options.idle_timeout, options.stall_timeout).count() < 0) {
    usable = error(errc::invalid_argument,
                   "max_calls and max_clients must be at least 1, and the timeouts at least 0");
  }
  if (!usable) return error_access::during("server::open", usable.error());
  auto listening = home.listen(address, options.connection);
  if (!listening) return listening.error();
  server made;
  made.state_ = std::make_shared<server_state>(context_access::state_of(home),
                                               std::move(*listening), options);
  return made;
}

server::~server() {
  if (state_) state_->stop();
}

void server::on(std::string_view method, std::function<task<>(request)> handler) {
  if (!state_ || !handler || method.size() > longest_method_name) {
    throw failure({errc::invalid_argument,
                   text("on() needs an open server, a handler, and a name of at most ",
                        longest_method_name, " bytes")});
  }
  state_->require_not_running("on");
  state_->methods.insert_or_assign(std::string(method), std::move(handler));
}

void server::add_context(context& added) {
  if (!state_ || !context_access::state_of(added)) {
    throw failure(
        {errc::invalid_argument, "add_context: the server or the context was moved from"});
  }
  state_->require_not_running("add_context");
  state_->add_context(context_access::state_of(added));
}

std::string server::address() const { return state_ ? state_->address : std::string(); }

task<> server::run() { return server_state::run(state_); }

op<void> server::drain() {
  static constexpr op_type type{
      .name = "drain", .start = on_target<&server_state::start_drain>, .changes_thread = true};
  return op_holding<void>(type, state_);
}

}  // namespace rpc
}  // namespace cordma
