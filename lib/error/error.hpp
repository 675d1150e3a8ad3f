#pragma once

#include <boost/system/result.hpp>

#include <cstddef>
#include <iosfwd>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <system_error>

#include <cordma/lib/error/same_boost.hpp>

namespace cordma {

enum class errc {
  closed = 1,  // the peer closed or its process ended; all that arrived was delivered first
  peer_lost,   // the peer stopped answering
  cancelled,
  timed_out,
  refused,   // nobody listens there
  rejected,  // the listening program said no
  unreachable,
  address_in_use,
  message_too_large,
  access_denied,  // wrong key, bounds or rights, or a revoked exposure
  no_device,
  device_removed,
  resource_limit,  // locked memory, descriptors, queue pairs
  invalid_argument,
  unsupported,
  protocol_error,
  device_error,
  call_failed,  // the handler of an RPC failed it, threw, or dropped it
};

std::error_code make_error_code(errc kind);

namespace detail {
struct error_access;
}

// Why something failed. Cheap to copy, and safe to share between threads.
class error {
 public:
  error() = default;  // no error
  error(errc kind, std::string_view detail = {});

  // Compares equal to its errc, and to the matching std::errc.
  std::error_code code() const;
  // The operation, the cause in the provider's words, and the likely fix.
  std::string message() const;
  // What came with `rejected`. Valid while a copy of this error lives.
  std::span<const std::byte> private_data() const;

  friend bool operator==(const error& left, errc right) { return left.kind_ == right; }

 private:
  friend detail::error_access;
  struct particulars;

  errc kind_{};
  bool may_have_had_effect_ = false;
  const char* operation_ = nullptr;
  std::shared_ptr<const particulars> particulars_;
};

// Prints its message().
std::ostream& operator<<(std::ostream& out, const error& cause);

// What result::value() throws.
class failure : public std::system_error {
 public:
  explicit failure(error cause);

  const error& cause() const { return cause_; }
  const char* what() const noexcept override { return message_->c_str(); }

 private:
  error cause_;
  std::shared_ptr<const std::string> message_;
};

[[noreturn]] void throw_exception_from_error(const error& cause, const boost::source_location&);

template <class T = void>
using result = boost::system::result<T, error>;

namespace detail {

struct error_access {
  static errc kind(const error& cause) { return cause.kind_; }
  static std::string_view detail(const error& cause);
  // Names the operation that failed, with a string that lives for ever.
  static error during(const char* operation, error cause);
  static const char* operation(const error& cause) { return cause.operation_; }
  // For a call: whether the server may have begun it.
  static error with_effect(error cause, bool is_possible) {
    cause.may_have_had_effect_ = is_possible;
    return cause;
  }
  static bool may_have_had_effect(const error& cause) { return cause.may_have_had_effect_; }
  static error rejection(std::string_view detail, std::span<const std::byte> private_data);
};

inline bool is_set(const error& cause) { return cause != errc{}; }

}  // namespace detail
}  // namespace cordma

template <>
struct std::is_error_code_enum<cordma::errc> : std::true_type {};
