// What two cordma ends on iWARP tell each other behind the user's private data. Any other peer sees
// only longer private data, as it does on RoCE, and answers with none of this.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <cordma/lib/address/address.hpp>
#include <cordma/lib/base/little_endian.hpp>
#include <cordma/lib/transport/one_sided.hpp>
#include <cordma/lib/transport/protocol_tag.hpp>

namespace cordma::detail {

struct iwarp_hello {
  enum class sender : std::uint8_t { client, server };

  // Takes the hello off the private data, if there is one.
  static result<std::optional<iwarp_hello>> take_from(std::vector<std::byte>& data, sender from) {
    const protocol_tag tag = tag_of(from);
    if (data.size() < protocol_tag::size) return std::nullopt;
    const auto ending = std::span(data).last(protocol_tag::size);
    if (!tag.starts(ending)) return std::nullopt;
    if (auto same = tag.check_version(ending); !same) return same.error();
    const std::byte* const in =
        data.data() + (data.size() - std::min<std::size_t>(size, data.size()));
    if (data.size() < size || std::to_integer<std::size_t>(in[length_at]) > data.size() - size) {
      return error(errc::protocol_error, "the peer's iWARP hello is cut short");
    }
    iwarp_hello found{{load_little<std::uint64_t>(in), load_little<std::uint32_t>(in + key_at)}};
    if (in[has_credits_at] != std::byte{0})
      found.credits = load_little<std::uint32_t>(in + credits_at);
    data.resize(std::to_integer<std::size_t>(in[length_at]));
    return std::optional(found);
  }

  // A client's hello starts where RoCE's zero padding ends, so that no other server takes it for a
  // field that the user left out.
  void append_to(std::vector<std::byte>& data, sender from) const {
    const std::size_t length = data.size();
    data.resize(std::max(length, from == sender::client ? max_connect_data : 0) + size);
    std::byte* const out = &data[data.size() - size];
    store_little(out, status.address);
    store_little(out + key_at, static_cast<std::uint32_t>(status.key));
    store_little(out + credits_at, credits.value_or(0));
    out[has_credits_at] = static_cast<std::byte>(credits.has_value());
    out[length_at] = static_cast<std::byte>(length);
    tag_of(from).write(out + tag_at);
  }

  remote_place status;                   // the sender's iwarp_status
  std::optional<std::uint32_t> credits;  // unset if its receives are shared

 private:
  enum field : std::size_t {
    key_at = 8,
    credits_at = 12,
    has_credits_at = 16,
    length_at = 17,
    tag_at = 18,
    size = tag_at + protocol_tag::size,
  };

  // The two differ, so that a server which echoes private data is not taken for cordma.
  static protocol_tag tag_of(sender from) {
    return {from == sender::client ? "cordmiwc" : "cordmiws", "iWARP", 1};
  }
};

}  // namespace cordma::detail
