#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <cordma/rpc.hpp>

namespace kv {

using clock = std::chrono::steady_clock;

struct fetched_value {
  cordma::buffer memory;
  std::span<const std::byte> bytes;
};

// Any number of requests at once, on the context's reactor. Each throws if it fails.
class client {
 public:
  client(cordma::context& context, std::string_view address)
      : context_(context), server_(context, address) {}

  // Nothing if there is no such key.
  cordma::task<std::optional<fetched_value>> get(std::string key, clock::time_point due);
  cordma::task<> put(std::string key, cordma::slice value, clock::time_point due);
  // False if there was no such key.
  cordma::task<bool> erase(std::string key, clock::time_point due);

 private:
  // Gives the size in the reply, if there is one.
  cordma::task<std::optional<std::size_t>> ask(const char* method, std::string key,
                                               cordma::rpc::call_data data, clock::time_point due);

  cordma::context& context_;
  cordma::rpc::client server_;
};

}  // namespace kv
