#pragma once

#include <deque>
#include <memory>

#include <cordma/rpc.hpp>

#include "tests/support/bed.hpp"

namespace test {

// A server on the test's own reactor, with these methods:
//   echo   replies with the request
//   stash  hands the request to the test
//   hold   does so too, and then runs until it is stopped
struct rpc_bed : bed {
  using bed::bed;

  // The caller may add methods until it next suspends.
  void serve(rpc::server_options options = {}, std::string address = {});
  rpc::client new_client(rpc::client_options options = {}) {
    return {context, server.address(), options};
  }
  task<rpc::request> next_request();
  // Whether the transport can take memory back from a peer at once.
  static bool moves_bytes_itself() { return !setting("CORDMA_TEST_ADDRESS").starts_with("rdma:"); }

  // The handlers may outlive the bed.
  struct record {
    std::deque<rpc::request> requests;
    std::size_t stopped = 0;
  };
  std::shared_ptr<record> seen = std::make_shared<record>();
  rpc::server server;
  task_group running{loop};
};

task<> expect_echo(rpc::client& client, std::size_t size, std::uint64_t seed = 1);

}  // namespace test
