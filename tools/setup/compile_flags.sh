# shellcheck shell=bash disable=SC2154 # common.sh sets root.
# How to compile a file of the checkout without Bazel.

# Gives the headers the <cordma/...> names that Bazel does, and sets `include_flags` and, with
# those, `compile_flags`. Only folders are linked, since clangd sees through no link to a file.
lay_out_headers() { # DIRECTORY
  mkdir -p "$1/public" "$1/parts/cordma"
  ln -sfn "$root/coro/api" "$1/public/cordma"
  ln -sf "$root"/{lib,coro} "$1/parts/cordma"
  include_flags=(-I"$1/public" -I"$1/parts")
  # shellcheck disable=SC2034 # It is for the caller.
  compile_flags=(-std=c++20 -Wall -Wextra -Wno-missing-field-initializers "${include_flags[@]}"
    -iquote "$root")
}
