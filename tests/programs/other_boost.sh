#!/usr/bin/env bash
# Usage: tests/programs/other_boost.sh DIRECTORY    which has the headers of another Boost.
# A program links with the library in bazel-bin only if it has that library's Boost.
# shellcheck disable=SC2317 # check calls the cases.
# shellcheck source=tests/programs/cases.sh
source tests/programs/cases.sh

another_boost_does_not_link() { # DIRECTORY
  ln -s "$PWD" "$scratch/cordma"
  printf '#include <cordma/lib/error/error.hpp>\nint main() {}\n' >"$scratch/main.cpp"
  local build=(g++ -std=c++20 -O2 -fdata-sections '-Wl,--gc-sections' -I"$scratch"
    -o "$scratch/main" "$scratch/main.cpp" bazel-bin/lib/error/liberror.a)
  expect 0 '' "${build[@]}"
  expect 1 cordma_must_be_built_with_the_same_boost_as_this_program "${build[@]}" -isystem "$1"
}

check another_boost_does_not_link "$1"
finish
