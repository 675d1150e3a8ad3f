#pragma once

#include <utility>

namespace cordma::detail {

// The friend through which the library makes a public class from its own types.
struct maker {
  template <class T, class... Parts>
  [[gnu::always_inline]] static T make(Parts&&... parts) {
    return T(std::forward<Parts>(parts)...);
  }
};

}  // namespace cordma::detail
