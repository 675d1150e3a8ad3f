// Two of the C libraries' ways to fail. The third is to return the number.
#pragma once

#include <cerrno>
#include <cstddef>

namespace stand_in {

inline std::nullptr_t null_with(int number) {
  errno = number;
  return nullptr;
}

inline int minus_one_with(int number) {
  errno = number;
  return -1;
}

}  // namespace stand_in
