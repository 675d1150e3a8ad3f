#include "examples/kv/handlers.hpp"

#include <span>
#include <stdexcept>
#include <string>
#include <utility>

#include "examples/kv/protocol.hpp"

namespace kv {
namespace {

// An exception fails the call, and tells the client why.
std::string key_of(const cordma::rpc::request& request) {
  const auto bytes = request.bytes();
  if (bytes.empty() || bytes.size() > max_key_size) throw std::invalid_argument("a bad key");
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

cordma::task<> reply_with_size(cordma::rpc::request& request, value_pointer value) {
  const wire_size size = value ? value->memory.size() : 0;
  const std::size_t count = value ? 1 : 0;
  value.reset();  // Its room is free before the client hears that it is erased.
  (void)co_await request.reply(std::as_bytes(std::span(&size, count)));
}

}  // namespace

void add_handlers(cordma::rpc::server& server, cordma::context& context, store& values,
                  std::chrono::milliseconds time_limit) {
  server.on("get", [&values, time_limit](cordma::rpc::request request) -> cordma::task<> {
    value_pointer value = values.find(key_of(request));
    if (value && value->memory.size() <= request.out_size()) {
      (co_await request.write(value->memory).timeout(time_limit)).value();
    }
    co_await reply_with_size(request, std::move(value));
  });
  server.on("put", [&context, &values, time_limit](cordma::rpc::request request) -> cordma::task<> {
    const std::string key = key_of(request);
    if (request.in_size() > max_value_size) throw std::invalid_argument("the value is too large");
    value_pointer value = values.reserve(context, request.in_size());
    if (!value) co_return request.fail("the server is full; erase some keys");
    (co_await request.read(value->memory).timeout(time_limit)).value();
    values.replace(key, std::move(value));
    (void)co_await request.reply();
  });
  server.on("erase", [&values](cordma::rpc::request request) -> cordma::task<> {
    co_await reply_with_size(request, values.erase(key_of(request)));
  });
}

}  // namespace kv
