// Unaligned little-endian loads and stores, for wire formats.
#pragma once

#include <boost/endian/conversion.hpp>

#include <cstddef>

namespace cordma::detail {

template <class Integer>
Integer load_little(const std::byte* from) {
  return boost::endian::endian_load<Integer, sizeof(Integer), boost::endian::order::little>(
      reinterpret_cast<const unsigned char*>(from));
}

template <class Integer>
void store_little(std::byte* to, Integer value) {
  boost::endian::endian_store<Integer, sizeof(Integer), boost::endian::order::little>(
      reinterpret_cast<unsigned char*>(to), value);
}

}  // namespace cordma::detail
