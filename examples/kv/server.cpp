#include "examples/kv/server.hpp"

#include <sched.h>

#include <cerrno>
#include <span>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "examples/kv/protocol.hpp"
#include "examples/kv/session.hpp"

namespace kv {
namespace {

std::vector<unsigned> usable_cpus() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) {
    throw std::system_error(errno, std::generic_category(), "sched_getaffinity");
  }
  std::vector<unsigned> cpus;
  for (unsigned cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
  }
  return cpus;
}

}  // namespace

server::server(server_options options)
    : options_(std::move(options)), seats_(options_.max_clients), values_(options_.capacity) {
  const std::vector<unsigned> cpus = usable_cpus();
  const std::size_t threads = options_.threads != 0 ? options_.threads : cpus.size();
  for (std::size_t each = 0; each < threads; ++each) {
    cores_.emplace_back(options_.make_reactor(),
                        cordma::reactor_thread_options{.cpu = cpus[each % cpus.size()]});
  }
}

cordma::task<> server::accept_from(cordma::listener listener) {
  for (std::size_t turn = 0;;) {
    auto next = co_await listener.next_request();
    if (next.error() == cordma::errc::cancelled) co_return;
    cordma::connection_request request = std::move(next).value();
    if (quota::share seat = seats_.take(1)) {
      const cordma::reactor_thread& core = cores_[turn++ % cores_.size()];
      core.reactor().spawn(serve(core.context(), std::move(request), std::move(seat)));
    } else {
      request.reject(std::as_bytes(std::span(std::string_view("too many clients"))));
      options_.log("turned a client away: too many clients");
    }
  }
}

// It catches all, since an exception from a spawned task would stop the whole thread.
cordma::task<> server::serve(cordma::context& context, cordma::connection_request request,
                             quota::share /*seat*/) {
  try {
    auto peer = (co_await request.accept(context, link_options)).value();
    co_await run_session(context, peer, values_, options_.request_time_limit,
                         options_.idle_time_limit);
  } catch (const std::exception& problem) {
    options_.log(std::string("dropped a client: ") + problem.what());
  }
}

void server::shut_down() {
  for (cordma::reactor_thread& core : cores_) core.request_stop();
  for (cordma::reactor_thread& core : cores_) core.join();
}

}  // namespace kv
