#pragma once

#include <memory>
#include <vector>

#include <cordma/lib/transport/exchange/exchange.hpp>

namespace test {

// One end of the exchange protocol with no wire: a test carries its bytes.
class bare_exchange final : public cordma::detail::wire::exchange {
 public:
  static constexpr std::size_t usual_room = 65536;

  bare_exchange(const cordma::connection_options& options, bool is_initiator)
      : exchange(cordma::detail::settings::from(options).value(),
                 std::make_shared<cordma::detail::buffer_cache>(), is_initiator) {
    if (is_initiator) begin_hello();
  }

  using exchange::place_for_input;
  using exchange::record_delivery;
  using exchange::take;

  // Empty if it has nothing to say.
  std::vector<std::byte> say(std::size_t room = usual_room) {
    if (!has_output()) return {};
    return written(room, [this](auto& out) { compose(out); });
  }
  std::vector<std::byte> say_disconnect() {
    return written(64, [this](auto& out) { compose_disconnect(out); });
  }
  // Until both are silent.
  void talk_with(bare_exchange& other) {
    while (tell(other) + other.tell(*this) != 0) {
    }
  }
  std::size_t tell(bare_exchange& other) {
    const std::vector<std::byte> bytes = say();
    other.take(bytes);
    return bytes.size();
  }

  static std::vector<std::byte> written(std::size_t room, auto write) {
    std::vector<std::byte> bytes(room);
    cordma::detail::wire::record_writer out(bytes);
    write(out);
    return {bytes.data(), bytes.data() + out.size()};
  }
  static std::vector<std::byte> encoded(const std::vector<cordma::detail::wire::record>& records) {
    return written(usual_room, [&](auto& out) {
      for (const auto& each : records) out.add(each, each.bytes.size());
    });
  }

  void post() override {}
  void shut_down() override {}
};

}  // namespace test
