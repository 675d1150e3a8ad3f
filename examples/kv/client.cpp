#include "examples/kv/client.hpp"

#include <bit>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "examples/kv/protocol.hpp"

namespace kv {
namespace {

void require_size(const char* what, std::size_t size, std::size_t least, std::size_t most) {
  if (size >= least && size <= most) return;
  throw std::invalid_argument(what + (" must have " + std::to_string(least)) + " to " +
                              std::to_string(most) + " bytes");
}

}  // namespace

// It guesses the size, and asks again if the value is larger.
cordma::task<std::optional<fetched_value>> client::get(std::string key, clock::time_point due) {
  for (std::size_t room = 32 << 10;;) {
    cordma::buffer memory = context_.allocate(room).value();
    const std::optional<std::size_t> size = co_await ask("get", key, {.out = memory}, due);
    if (!size) co_return std::nullopt;
    if (*size <= room) {
      const auto bytes = memory.bytes().first(*size);
      co_return fetched_value{std::move(memory), bytes};
    }
    room = std::bit_ceil(*size);
  }
}

cordma::task<> client::put(std::string key, cordma::slice value, clock::time_point due) {
  require_size("a value", value.size(), 0, max_value_size);
  co_await ask("put", std::move(key), {.in = value}, due);
}

cordma::task<bool> client::erase(std::string key, clock::time_point due) {
  const std::optional<std::size_t> size = co_await ask("erase", std::move(key), {}, due);
  co_return size.has_value();
}

cordma::task<std::optional<std::size_t>> client::ask(const char* method, std::string key,
                                                     cordma::rpc::call_data data,
                                                     clock::time_point due) {
  require_size("a key", key.size(), 1, max_key_size);
  const auto reply =
      co_await server_.call(method, std::as_bytes(std::span(key)), data).deadline(due);
  if (reply.value().bytes().empty()) co_return std::nullopt;
  wire_size size = max_value_size + 1;
  if (reply->bytes().size() == sizeof size)
    std::memcpy(size.data(), reply->bytes().data(), sizeof size);
  if (size > max_value_size) throw std::runtime_error("the peer is no key-value server");
  co_return size.value();
}

}  // namespace kv
