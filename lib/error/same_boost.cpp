#include <cordma/lib/error/same_boost.hpp>

namespace cordma::detail {

template <int Major, int Minor>
void cordma_must_be_built_with_the_same_boost_as_this_program() {}

template void cordma_must_be_built_with_the_same_boost_as_this_program<
    BOOST_VERSION / 100000, BOOST_VERSION / 100 % 1000>();

}  // namespace cordma::detail
