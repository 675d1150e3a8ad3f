// A result<T> is laid out differently from one Boost to the next, and passes between the library
// and the program. So a program with another Boost must fail to link, not to read its results.
#pragma once

#include <boost/version.hpp>

namespace cordma::detail {

// The library defines it for its own version alone. The name is what the linker says is missing.
template <int Major, int Minor>
void cordma_must_be_built_with_the_same_boost_as_this_program();

// Each object file has its own, or the linker would check only the first. It is retained, so that a
// linker which drops what is unused still looks for the function.
[[gnu::used, gnu::retain]] static constexpr auto* same_boost =
    &cordma_must_be_built_with_the_same_boost_as_this_program<BOOST_VERSION / 100000,
                                                              BOOST_VERSION / 100 % 1000>;

}  // namespace cordma::detail
