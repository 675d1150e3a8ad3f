#include "examples/kv/session.hpp"

#include <optional>
#include <stdexcept>
#include <utility>

#include "examples/kv/protocol.hpp"

namespace kv {
namespace {

// One request. Each operation gets the same deadline.
struct request_handler {
  cordma::task<> answer(std::optional<frame> request) {
    if (!request || request->key.empty()) return reply(word::bad_request);
    switch (request->says) {
      case word::get:
        return get(values.find(request->key));
      case word::put:
        return put(std::move(*request));
      case word::erase:
        return reply(values.erase(request->key) ? word::ok : word::missing);
      default:
        return reply(word::bad_request);
    }
  }

  cordma::task<> get(value_pointer value) {
    if (!value) co_return co_await reply(word::missing);
    auto right = (co_await peer.expose(value->memory, cordma::rights::read).deadline(due)).value();
    const auto offer = encode({word::ok, right.region()});
    (void)co_await peer.send(offer).deadline(due);  // If this fails, so does the recv.
    const auto receipt = co_await peer.recv().deadline(due);
    // However that ended, the value is let go only once the client can no longer read it.
    (co_await right.revoke()).value();
    const auto said = decode(receipt.value().bytes());
    if (!said || said->says != word::done) throw std::runtime_error("a get did not end with done");
  }

  cordma::task<> put(frame request) {
    value_pointer value = values.reserve(context, request.value.length);
    if (!value) co_return co_await reply(word::full);
    (co_await peer.read(value->memory, request.value).deadline(due)).value();
    values.replace(request.key, std::move(value));
    co_await reply(word::ok);
  }

  cordma::task<> reply(word says) {
    const auto bytes = encode({says});
    (co_await peer.send(bytes).deadline(due)).value();
  }

  cordma::context& context;
  cordma::connection& peer;
  store& values;
  clock::time_point due;
};

}  // namespace

cordma::task<> run_session(cordma::context& context, cordma::connection& peer, store& values,
                           std::chrono::milliseconds time_limit,
                           std::chrono::milliseconds idle_limit) {
  for (;;) {
    const auto next = co_await peer.recv().timeout(idle_limit);
    if (next.error() == cordma::errc::timed_out) throw std::runtime_error("it was idle too long");
    if (next.error() == cordma::errc::closed || next.error() == cordma::errc::cancelled) co_return;
    request_handler handler{context, peer, values, clock::now() + time_limit};
    // Shielded from the stop: its deadline bounds it.
    co_await handler.answer(decode(next.value().bytes())).shielded();
  }
}

}  // namespace kv
