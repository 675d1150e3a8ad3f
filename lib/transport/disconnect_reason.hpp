#pragma once

#include <cstdint>

#include <cordma/lib/error/error.hpp>

namespace cordma::detail {

// The reason that one side sends the other when it ends a connection, on transports where no device
// reports it.
enum class disconnect_reason : std::uint64_t {
  not_yet,
  closed,
  access_denied,
  too_large,
  protocol_error
};

inline disconnect_reason reason_for(const error& fault) {
  if (fault == errc::access_denied) return disconnect_reason::access_denied;
  if (fault == errc::message_too_large) return disconnect_reason::too_large;
  return fault == errc::protocol_error ? disconnect_reason::protocol_error
                                       : disconnect_reason::closed;
}

// Accepts any value, since it comes from the peer.
inline error error_for(disconnect_reason reason) {
  switch (reason) {
    case disconnect_reason::closed:
      return {errc::closed, "the peer closed the connection"};
    case disconnect_reason::access_denied:
      return {errc::access_denied,
              "a one-sided operation had the wrong key, bounds or rights, or its exposure was "
              "revoked, or that memory is no longer mapped"};
    case disconnect_reason::too_large:
      return {errc::message_too_large,
              "a message was larger than the receiver's max_message_size or slice"};
    default:
      return {errc::protocol_error, "the peer found corrupt what this side gave it"};
  }
}

inline error forbidden_access() { return error_for(disconnect_reason::access_denied); }

}  // namespace cordma::detail
