#!/usr/bin/env bash
# Usage: tests/programs/consumers.sh [PART...]    with the parts in tests/consumers/cases.
# Packages the working tree, then builds and runs echoes outside it, in each way that a user can.
# shellcheck source=tests/programs/cases.sh
source tests/programs/cases.sh
# shellcheck source=tools/package/sources.sh
source tools/package/sources.sh
unset SOURCE_DATE_EPOCH
bazel=${BAZEL:-bazel}
patience=1200
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# shellcheck disable=SC2034 # The parts use them.
checkout=$PWD consumers=$PWD/tests/consumers version=$(project_version)

for part in common system archives bazel pkg_config cmake manual; do
  # shellcheck source=/dev/null # Each is checked alone.
  source "$consumers/cases/$part.sh"
done

if (($# == 0)); then
  set -- manual archives pkg_config cmake bazel
  check expect 0 'completed successfully' "$bazel" build --nobuild --noenable_bzlmod //...
  "$bazel" shutdown # One server at a time.
fi

write_compilers
echo "== packaging"
check package_the_working_tree
if [[ -d $work/moved ]]; then
  for part; do
    echo "== $part, after $SECONDS s"
    "check_$part"
  done
fi
finish
