// What the two sides say once a job is accepted, and its channel, if any, is open.
//
// ping-pong  The server sends each message back.
// stream     An empty message ends the warm-up, and another the timed part. The server answers each
//            with two words: how many messages came, and how many of them were wrong.
// one-sided  The server sends its target's region. Then it answers each request, which is a
//            pattern's number and an order, with one word.
// idle       Nothing.
// meter      The server answers each message with its memory use, in three words.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <stdexcept>

#include <cordma/cordma.hpp>

#include "bench/common/pattern.hpp"

namespace bench {

// Messages and patterns count from 0 in the warm-up, and from here in the timed part.
inline constexpr std::uint64_t first_timed = std::uint64_t{1} << 62;

// The answer is 0; whether the target holds the pattern; the target's counter.
enum class order : std::uint64_t { fill, compare, count };

// In a template, GCC 12 does not compile `(co_await x).value()`.
inline void must(const cordma::result<>& outcome) { outcome.value(); }

template <std::size_t count>
using words = std::array<std::uint64_t, count>;

template <std::size_t count, class Peer>
cordma::task<> send_words(Peer& peer, words<count> values) {
  std::array<std::byte, count * word_size> bytes{};
  for (std::size_t i = 0; i < count; ++i) {
    store_word(std::span(bytes).subspan(i * word_size), values[i]);
  }
  must(co_await peer.send(bytes));
}

template <std::size_t count, class Peer>
cordma::task<words<count>> receive_words(Peer& peer) {
  const auto message = co_await peer.recv();
  const std::span<const std::byte> bytes = message.value().bytes();
  if (bytes.size() != count * word_size) {
    throw std::runtime_error("the peer sent a message that is not in the protocol");
  }
  words<count> values{};
  for (std::size_t i = 0; i < count; ++i) values[i] = load_word(bytes.subspan(i * word_size));
  co_return values;
}

}  // namespace bench
