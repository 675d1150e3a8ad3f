// Boost.Beast, unmodified, speaks HTTP over an asio_stream: a server, and a client to try it with.
#include <boost/asio/as_tuple.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>

#include <chrono>
#include <iostream>
#include <iterator>
#include <memory>
#include <stdexcept>
#include <string>

#include <cordma/asio.hpp>

#include "examples/program.hpp"

namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using std::chrono::milliseconds;
using request = http::request<http::string_body>;
using response = http::response<http::string_body>;

// A stream writes only short messages, so no peer needs to make us hold a long one.
constexpr cordma::channel_options limits{.max_message_size = 64 << 10};

response answer(request asked, std::string_view transport) {
  if (asked.method() == http::verb::get && asked.target() == "/") {
    return {http::status::ok, 11, "Hello from Beast over " + std::string(transport) + "\n"};
  }
  if (asked.method() == http::verb::post && asked.target() == "/echo") {
    return {http::status::ok, 11, std::move(asked.body())};
  }
  return {http::status::not_found, 11, "Try GET / or POST /echo\n"};
}

asio::awaitable<void> serve_client(cordma::asio_reactor& reactor, cordma::connection peer,
                                   milliseconds timeout) {
  auto channel = (co_await cordma::channel::open(std::move(peer), limits)).value();
  const std::string transport(channel.transport());
  // Shared, as the timer's handler may run after this coroutine has ended.
  const auto shared = std::make_shared<cordma::asio_stream>(reactor, std::move(channel));
  cordma::asio_stream& stream = *shared;
  asio::steady_timer limit(stream.get_executor());
  boost::beast::flat_buffer buffer;
  for (bool goes_on = true; goes_on;) {
    limit.expires_after(timeout);
    limit.async_wait([shared](boost::system::error_code cancelled) {
      if (!cancelled) shared->close();
    });
    request asked;
    const auto [problem, size] =
        co_await http::async_read(stream, buffer, asked, asio::as_tuple(asio::use_awaitable));
    if (problem == http::error::end_of_stream) break;
    if (!stream.is_open()) throw std::runtime_error("no whole request within --timeout-ms");
    goes_on = !problem && asked.keep_alive();
    response reply = problem ? response(http::status::bad_request, 11, problem.message() + "\n")
                             : answer(std::move(asked), transport);
    reply.keep_alive(goes_on);
    reply.prepare_payload();
    co_await http::async_write(stream, reply, asio::use_awaitable);
  }
  co_await stream.async_close(asio::use_awaitable);
}

void rethrow(const std::exception_ptr& failure) {
  if (failure) std::rethrow_exception(failure);
}

void log_dropped_client(const std::exception_ptr& failure) {
  try {
    rethrow(failure);
  } catch (const std::exception& problem) {
    std::cerr << "dropped a client: " << problem.what() << '\n';
  }
}

asio::awaitable<void> serve(asio::io_context& io, cordma::asio_reactor& reactor,
                            cordma::context& context, std::string wanted, milliseconds timeout) {
  auto listener = (co_await context.async_listen(wanted)).value();
  const std::string address = listener.address();
  std::cout << "listening on " << address << '\n';
  for (;;) {
    auto peer = co_await listener.accept();
    if (peer) {
      asio::co_spawn(io, serve_client(reactor, std::move(*peer), timeout), log_dropped_client);
      continue;
    }
    // No client can fail an accept. The listener itself has failed, so it takes a new one.
    std::cerr << peer.error().message() << "; listening again in a second\n";
    listener.close();
    (co_await reactor.sleep_for(std::chrono::seconds(1))).value();
    if (auto fresh = context.listen(address)) listener = std::move(*fresh);
  }
}

asio::awaitable<void> fetch(cordma::asio_reactor& reactor, cordma::op<cordma::connection> dial,
                            request asked, std::size_t count) {
  auto peer = (co_await std::move(dial)).value();
  asked.set(http::field::host, peer.peer_address());
  asked.prepare_payload();
  auto channel = (co_await cordma::channel::open(std::move(peer), limits)).value();
  cordma::asio_stream stream(reactor, std::move(channel));
  boost::beast::flat_buffer buffer;
  for (std::size_t number = 0; number < count; ++number) {
    // A server that refuses a request may close before all of it is written, and still say why.
    co_await http::async_write(stream, asked, asio::as_tuple(asio::use_awaitable));
    response reply;
    co_await http::async_read(stream, buffer, reply, asio::use_awaitable);
    std::cout << reply.body();
    if (reply.result() != http::status::ok) {
      throw std::runtime_error("status " + std::to_string(reply.result_int()));
    }
  }
  co_await stream.async_close(asio::use_awaitable);
}

}  // namespace

int main(int argc, char** argv) {
  std::string address, get, post;
  std::size_t count = 1, timeout_ms = 60000;
  example::program program("Serves HTTP until SIGINT or SIGTERM; or asks such a server.");
  program.option("address", address, "Where the server listens, such as 192.0.2.1:7471");
  program.option("--get", get, "Be a client, and get this target, such as /");
  program.option("--post", post, "Be a client, and post standard input to this, such as /echo");
  program.option("--count", count, "How often the client asks, on one stream");
  program.option("--timeout-ms", timeout_ms,
                 "How long the server gives each request, waiting included");
  return program.run(argc, argv, [&] {
    const bool gets = program.was_given("--get"), posts = program.was_given("--post");
    if (gets && posts) throw std::runtime_error("give --get or --post, not both");
    const milliseconds timeout = example::time_limit(timeout_ms);
    asio::io_context io;
    cordma::asio_reactor reactor(io);
    cordma::context context(reactor);
    asio::signal_set signals(io);
    if (gets || posts) {
      request asked(gets ? http::verb::get : http::verb::post, gets ? get : post, 11);
      if (posts) asked.body().assign(std::istreambuf_iterator<char>(std::cin), {});
      asio::co_spawn(io, fetch(reactor, context.connect(address), std::move(asked), count),
                     rethrow);
    } else {
      signals.add(SIGINT);
      signals.add(SIGTERM);
      signals.async_wait([&](auto, int) { io.stop(); });
      asio::co_spawn(io, serve(io, reactor, context, address, timeout), rethrow);
    }
    io.run();
  });
}
