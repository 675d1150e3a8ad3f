#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

namespace cordma::detail::ofi {

// Puts one connection's packets in order. A provider matches them with receives in order, but may
// complete those in any.
class packet_sorter {
 public:
  static constexpr std::uint64_t farthest_ahead = 1024;

  // Gives `deliver` the bytes of each packet whose turn has come. False if the number is a bad one.
  bool take(std::uint64_t number, std::span<const std::byte> bytes, auto deliver) {
    if (number < delivered_ || number - delivered_ > farthest_ahead) return false;
    if (number != delivered_) return early_.try_emplace(number, bytes.begin(), bytes.end()).second;
    ++delivered_;
    deliver(bytes);
    for (; !early_.empty() && early_.begin()->first == delivered_; early_.erase(early_.begin())) {
      ++delivered_;
      deliver(std::span<const std::byte>(early_.begin()->second));
    }
    return true;
  }

  std::uint64_t delivered() const { return delivered_; }

 private:
  std::uint64_t delivered_ = 0;
  std::map<std::uint64_t, std::vector<std::byte>> early_;
};

}  // namespace cordma::detail::ofi
