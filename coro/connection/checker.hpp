#pragma once

#include <cstddef>

#include <cordma/coro/core/operation.hpp>
#include <cordma/lib/transport/link.hpp>

namespace cordma::detail {

// What requests are checked against.
struct limits {
  const link_traits& link;
  std::size_t max_message_size;
};

// Each of these says whether all is well, and otherwise fails the operation.
class checker {
 public:
  checker(operation& started, const limits& allowed) : started_(started), allowed_(allowed) {}

  bool message_size(std::size_t size) const {
    return size <= allowed_.max_message_size || too_large(started_, size, allowed_);
  }
  bool memory(const slice& given) const { return check_slice(started_, given); }
  bool region(std::size_t size, const remote_region& remote) const {
    return size <= remote.length || too_short(started_, size, remote);
  }
  bool immediate() const {
    return !started_.plan().immediate() || allowed_.link.info.has_immediates ||
           fail(started_, errc::unsupported, "this device has no immediates");
  }
  bool reads() const {
    return allowed_.link.info.read_depth != 0 ||
           fail(started_, errc::unsupported,
                "the peer agreed to no reads or atomics on this connection");
  }
  bool atomics() const {
    return allowed_.link.info.has_atomics ||
           fail(started_, errc::unsupported, "this device has no atomics");
  }
  bool argument(bool is_valid, const char* rule) const {
    return is_valid || fail(started_, errc::invalid_argument, rule);
  }

  static bool check_slice(operation& started, const slice& given) {
    return slice_access::extent_of(given) != nullptr ||
           fail(started, errc::invalid_argument,
                "the slice is out of its buffer's range, or has no buffer");
  }

 private:
  // Out of line and cold, so that building an error costs the usual case nothing.
  [[gnu::cold]] static void report(operation& started, errc kind, const char* why);
  [[gnu::cold]] static void report_size(operation& started, std::size_t size, std::size_t most);
  [[gnu::cold]] static void report_region(operation& started, std::size_t size, std::size_t most);
  static bool fail(operation& started, errc kind, const char* why) {
    return report(started, kind, why), false;
  }
  static bool too_large(operation& started, std::size_t size, const limits& allowed) {
    return report_size(started, size, allowed.max_message_size), false;
  }
  static bool too_short(operation& started, std::size_t size, const remote_region& remote) {
    return report_region(started, size, remote.length), false;
  }

  operation& started_;
  const limits& allowed_;
};

}  // namespace cordma::detail
