#include "tests/random/scratch.hpp"

#include <cstring>

namespace test {
namespace {

constexpr int canary = 0xc5;

bool is_canary(std::span<const std::byte> bytes) {
  return bytes[0] == std::byte{canary} &&
         std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0;
}

}  // namespace

scratch::scratch(bed& t, std::size_t size, bool own)
    : own_(own ? size + 2 * guard : 0),
      registered_(own ? must(t.context.register_memory(own_)) : t.allocate(size + 2 * guard)),
      whole_(registered_.bytes()) {
  std::memset(whole_.data(), canary, whole_.size());
}

buffer scratch::take_buffer() {
  if (!is_own()) whole_ = {};
  return std::move(registered_);
}

void scratch::seal() {
  if (!is_there() || std::exchange(sealed_, true)) return;
  std::memset(bytes().data(), canary, bytes().size());
}

void scratch::audit(verdict& found) const {
  if (!is_there()) return;
  found.require(is_canary(whole_.first(guard)) && is_canary(whole_.last(guard)),
                "memory beside a slice was touched");
  if (!sealed_) return;
  found.require(is_canary(whole_), "memory was touched after its operation or exposure ended");
  found.count("canaries");
}

}  // namespace test
