#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

#include <cordma/lib/error/error.hpp>

namespace cordma::detail::ofi {

// What a completion or an event adds to libfabric's code.
struct provider_status {
  int code = 0;
  std::string text;
};

// The one way from libfabric's failures to ours. The code may have either sign.
error failed(std::string_view call, ssize_t code, const provider_status* status = nullptr);

// For what a call returned.
inline result<> check(std::string_view call, ssize_t returned) {
  if (returned >= 0) return {};
  return failed(call, returned);
}

}  // namespace cordma::detail::ofi
