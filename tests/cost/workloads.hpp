// The workloads, each in plain verbs and through cordma. All move numbered messages of 64 bytes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "tests/raw_verbs/raw_end.hpp"

namespace cost {

// `write` has a coroutine for each lane, and `batch` one call for all. Plain verbs has one way for
// both.
enum class workload { send, receive, write, batch };

// What each operation through cordma is given, or how else it differs from the bare one.
enum class option { none, timeout, immediate, awaitable, channel };

inline bool writes(workload kind) { return kind == workload::write || kind == workload::batch; }

inline constexpr std::uint32_t message_size = 64;
// Writes in flight. Each lane has its own source and target, and numbers its own writes.
inline constexpr std::size_t lanes = 64;

using message_bytes = std::array<std::byte, message_size>;

// What the user's code does, the same in both versions.

inline void stamp(std::byte* message, std::uint64_t number) {
  std::memcpy(message, &number, sizeof number);
}

inline std::uint64_t number_in(const std::byte* message) {
  std::uint64_t number = 0;
  std::memcpy(&number, message, sizeof number);
  return number;
}

inline void expect_message(std::span<const std::byte> message, std::uint64_t number) {
  test::require(message.size() == message_size && number_in(message.data()) == number,
                "the wrong message arrived");
}

// Its number comes first, counted from 1, and no byte after that is zero.
inline message_bytes message_with(std::uint64_t number) {
  message_bytes made;
  for (std::size_t i = 0; i < made.size(); ++i) made[i] = static_cast<std::byte>(i);
  stamp(made.data(), number);
  return made;
}

// A size that the optimiser cannot see, as a real program's messages vary.
inline std::size_t opaque_message_size() {
  const volatile std::size_t size = message_size;
  return size;
}

// These throw on failure.
void run_baseline(workload kind);
void run_through_cordma(workload kind, option extra);
void run_in_awaitable(workload kind);
void run_on_channel(workload kind);

}  // namespace cost
