// In a file of their own, since more code in a file changes what GCC inlines in the others.
#include <boost/asio/co_spawn.hpp>

#include <exception>
#include <utility>

#include <cordma/asio.hpp>
#include <cordma/channel.hpp>

#include "tests/cost/message_loops.hpp"

namespace cost {
namespace {

task<> await_end(asio_reactor& loop, boost::asio::awaitable<void> work) {
  event ended(loop);
  boost::asio::co_spawn(loop.get_executor(), std::move(work),
                        [&](const std::exception_ptr& problem) {
                          ended.set();
                          if (problem) std::rethrow_exception(problem);
                        });
  check(co_await ended.wait().shielded());
}

task<> connect_for_awaitable(asio_reactor& loop, far_end& far, workload kind) {
  using coroutine = boost::asio::awaitable<void>;
  context owner(loop);
  connection peer = co_await connect(loop, owner, far);
  meter counter(far);
  auto work = kind == workload::send ? send<option::awaitable, coroutine>(loop, peer, far, counter)
                                     : receive<option::awaitable, coroutine>(peer, counter);
  co_await await_end(loop, std::move(work));
}

task<> open_channel(reactor& loop, far_end& far, workload kind) {
  context owner(loop);
  connection fresh = co_await connect(loop, owner, far);
  meter counter(far);
  channel peer = (co_await channel::open(std::move(fresh))).value();
  if (kind == workload::send) co_await send<option::channel>(loop, peer, far, counter);
  if (kind == workload::receive) co_await receive<option::channel>(peer, counter);
  peer.abort();
}

}  // namespace

void run_in_awaitable(workload kind) {
  far_end far(kind);
  boost::asio::io_context io(1);
  asio_reactor loop(io);
  loop.run(connect_for_awaitable(loop, far, kind));
}

void run_on_channel(workload kind) {
  far_end far(kind, option::channel);
  uring_reactor loop;
  loop.run(open_channel(loop, far, kind));
}

}  // namespace cost
