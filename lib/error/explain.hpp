// Turns what the system reports into errors that say what to do.
#pragma once

#include <cstddef>
#include <exception>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include <cordma/lib/error/error.hpp>

namespace cordma::detail {

// Joins strings and integers.
template <class... Parts>
std::string text(const Parts&... parts) {
  std::string joined;
  const auto append = [&]<class Part>(const Part& part) {
    if constexpr (std::is_integral_v<Part>) {
      joined += std::to_string(part);
    } else {
      joined += part;
    }
  };
  (append(parts), ...);
  return joined;
}

// "CALL: the text of NUMBER (errno NUMBER)".
std::string describe_errno(std::string_view call, int number);

error from_errno(std::string_view call, int number);

// As from_errno, for a call that pins memory: a failure for lack of it names the limit.
error from_pinning_errno(std::string_view call, int number);

// The same two, for a failure that already has a description. The second is for a call that maps
// nothing.
error with_advice(std::string detail, int number);
error with_pinning_advice(std::string detail, int number);

// An `errc::rejected` with its private data, which is also quoted if it is printable.
error rejection(std::string_view detail, std::span<const std::byte> private_data);

std::string describe_exception(const std::exception_ptr& escaped);

// A peer's text, with a question mark for each control character.
std::string printable(std::span<const std::byte> bytes);

// The same error, with `subject` before its detail.
error concerning(std::string_view subject, const error& cause);

// One error for several attempts, which lists them all. It has the most informative one's code.
error combined(std::span<const error> failures);

}  // namespace cordma::detail
