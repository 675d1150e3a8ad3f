#pragma once

#include <optional>
#include <string>
#include <utility>

#include <cordma/cordma.hpp>

#include "examples/kv/protocol.hpp"

namespace kv {

// One request at a time, on the context's reactor. Each throws if it fails. A cordma::failure, such
// as a missed deadline, also ends the connection, and leaves it open whether a put or an erase took
// effect.
class client {
 public:
  // Connect with link_options.
  client(cordma::context& context, cordma::connection server)
      : context_(context), server_(std::move(server)) {}

  // Nothing if there is no such key.
  cordma::task<std::optional<cordma::buffer>> get(std::string key, clock::time_point due);
  cordma::task<> put(std::string key, cordma::slice value, clock::time_point due);
  // False if there was no such key.
  cordma::task<bool> erase(std::string key, clock::time_point due);

 private:
  cordma::task<frame> ask(word says, cordma::remote_region value, std::string key,
                          clock::time_point due);

  // A request that is given up halfway would leave its answer for the next one.
  template <class T>
  T or_hang_up(cordma::result<T> outcome) {
    if (!outcome) server_.abort();
    return std::move(outcome).value();
  }

  cordma::context& context_;
  cordma::connection server_;
};

}  // namespace kv
