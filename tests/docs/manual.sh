#!/usr/bin/env bash
# The manual: its code builds, and its reference has every public name.
# shellcheck disable=SC2317,SC2154 # check calls the cases; lay_out_headers sets compile_flags.
# shellcheck source=tests/programs/cases.sh
source tests/programs/cases.sh
source tools/setup/common.sh
source tools/setup/compile_flags.sh
export PYTHONDONTWRITEBYTECODE=1

code_builds_and_the_tutorial_runs() {
  lay_out_headers "$scratch"
  local archives
  mapfile -t archives < <(find bazel-bin/{lib,coro} -name '*.a')
  python3 tests/docs/snippets.py "${compile_flags[@]}" -- -Wl,--start-group "${archives[@]}" \
    -Wl,--end-group -lrdmacm -libverbs -luring -lnuma -ldl -pthread
}

reference_has_every_public_name() {
  lay_out_headers "$scratch"
  python3 tests/docs/names.py "${compile_flags[@]}"
}

check reference_has_every_public_name
check code_builds_and_the_tutorial_runs
finish
