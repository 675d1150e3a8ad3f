#include <cordma/lib/transport/ending.hpp>

namespace cordma::detail {

ending ending_for(const error& fault) {
  if (fault == errc::access_denied) return ending::access_denied;
  if (fault == errc::message_too_large) return ending::too_large;
  return fault == errc::protocol_error ? ending::protocol_error : ending::closed;
}

error error_for(ending reason) {
  switch (reason) {
    case ending::closed:
      return {errc::closed, "the peer closed the connection"};
    case ending::access_denied:
      return {errc::access_denied,
              "a one-sided operation had the wrong key, bounds or rights, or its exposure was "
              "revoked"};
    case ending::too_large:
      return {errc::message_too_large,
              "a message was larger than the receiver's max_message_size or slice"};
    default:
      return {errc::protocol_error, "the peer found corrupt what this side gave it"};
  }
}

}  // namespace cordma::detail
