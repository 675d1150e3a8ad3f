#include "examples/kv/client.hpp"

#include <stdexcept>

namespace kv {
namespace {

void require_size(const char* what, std::size_t size, std::size_t least, std::size_t most) {
  if (size >= least && size <= most) return;
  throw std::invalid_argument(what + (" must have " + std::to_string(least)) + " to " +
                              std::to_string(most) + " bytes");
}

cordma::result<frame> read_answer(const cordma::message& message) {
  auto answer = decode(message.bytes());
  if (answer && answer->says >= word::ok) return std::move(*answer);
  return cordma::error(cordma::errc::protocol_error, "the peer is no key-value server");
}

}  // namespace

cordma::task<std::optional<cordma::buffer>> client::get(std::string key, clock::time_point due) {
  const frame answer = co_await ask(word::get, {}, std::move(key), due);
  if (answer.says == word::missing) co_return std::nullopt;
  cordma::buffer value = or_hang_up(context_.allocate(answer.value.length));
  // If the server has timed out and revoked the value, this fails; it never reads another.
  or_hang_up(co_await server_.read(value, answer.value).deadline(due));
  // The value is good whatever becomes of this; a failure shows on the next request.
  const auto receipt = encode({word::done});
  (void)co_await server_.send(receipt).shielded();
  co_return value;
}

cordma::task<> client::put(std::string key, cordma::slice value, clock::time_point due) {
  require_size("a value", value.size(), 0, max_value_size);
  auto right = or_hang_up(co_await server_.expose(value, cordma::rights::read).deadline(due));
  co_await ask(word::put, right.region(), std::move(key), due);
  or_hang_up(co_await right.revoke());
}

cordma::task<bool> client::erase(std::string key, clock::time_point due) {
  const frame answer = co_await ask(word::erase, {}, std::move(key), due);
  co_return answer.says == word::ok;
}

cordma::task<frame> client::ask(word says, cordma::remote_region value, std::string key,
                                clock::time_point due) {
  require_size("a key", key.size(), 1, max_key_size);
  const auto request = encode({says, value, std::move(key)});
  or_hang_up(co_await server_.send(request).deadline(due));
  const cordma::message reply = or_hang_up(co_await server_.recv().deadline(due));
  frame answer = or_hang_up(read_answer(reply));
  if (answer.says == word::full) throw std::runtime_error("the server is full; erase some keys");
  if (answer.says == word::bad_request) throw std::runtime_error("the server refused the request");
  co_return answer;
}

}  // namespace kv
