// What the key-value server and its clients agree on. Each request is a key, and values move
// one-sidedly:
//
//   put    The value is the call's `in`.
//   get    The reply is the value's size, and the value is in `out` if it fits.
//   erase  The reply is the value's size.
//
// A reply is empty if there was no such key.
#pragma once

#include <boost/endian/arithmetic.hpp>

#include <cstddef>

namespace kv {

constexpr std::size_t max_key_size = 200;
constexpr std::size_t max_value_size = 16 << 20;

using wire_size = boost::endian::little_uint32_t;

}  // namespace kv
