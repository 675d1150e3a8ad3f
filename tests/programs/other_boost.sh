#!/usr/bin/env bash
# Usage: tests/programs/other_boost.sh DIRECTORY    which has the headers of another Boost.
# A program links with the library in bazel-bin only if each of its files has that library's Boost.
# shellcheck disable=SC2317 # check calls the cases.
# shellcheck source=tests/programs/cases.sh
source tests/programs/cases.sh

another_boost_does_not_link() { # DIRECTORY
  ln -s "$PWD" "$scratch/cordma"
  printf '#include <cordma/lib/error/error.hpp>\nint main() {}\n' >"$scratch/main.cpp"
  printf '#include <cordma/lib/error/error.hpp>\n' >"$scratch/second.cpp"
  local compile=(g++ -std=c++20 -O2 -fdata-sections -I"$scratch" -c)
  local link=(g++ '-Wl,--gc-sections' -o "$scratch/main" "$scratch"/{main,second}.o
    bazel-bin/lib/error/liberror.a)
  expect 0 '' "${compile[@]}" -o "$scratch/main.o" "$scratch/main.cpp"
  expect 0 '' "${compile[@]}" -o "$scratch/second.o" "$scratch/second.cpp"
  expect 0 '' "${link[@]}"
  expect 0 '' "${compile[@]}" -o "$scratch/second.o" "$scratch/second.cpp" -isystem "$1"
  expect 1 cordma_must_be_built_with_the_same_boost_as_this_program "${link[@]}"
}

check another_boost_does_not_link "$1"
finish
