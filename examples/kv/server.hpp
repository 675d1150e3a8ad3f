#pragma once

#include <chrono>
#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <string>

#include <cordma/cordma.hpp>

#include "examples/kv/quota.hpp"
#include "examples/kv/store.hpp"

namespace kv {

struct server_options {
  std::size_t threads = 0;  // 0: one for each CPU that the process may use
  std::size_t capacity = 256 << 20;
  std::size_t max_clients = 256;
  std::chrono::milliseconds request_time_limit{5000};
  std::chrono::milliseconds idle_time_limit{60000};  // or idle clients could keep every seat
  std::function<std::unique_ptr<cordma::reactor>()> make_reactor;
  // Told why a client was dropped, on that client's thread.
  std::function<void(const std::string&)> log;
};

// A pinned thread for each core, which serves its clients from first to last.
class server {
 public:
  explicit server(server_options options);

  // Hands clients to the threads in turn, until it is stopped. It runs on the listener's reactor.
  cordma::task<> accept_from(cordma::listener listener);

  // Lets the requests under way finish, closes all connections, and waits for the threads.
  void shut_down();

 private:
  cordma::task<> serve(cordma::context& context, cordma::connection_request request,
                       quota::share seat);

  server_options options_;
  quota seats_;
  store values_;
  std::deque<cordma::reactor_thread> cores_;  // last, as their tasks use the rest
};

}  // namespace kv
