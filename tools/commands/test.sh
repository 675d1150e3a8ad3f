# shellcheck shell=bash disable=SC2154 # The set-up scripts set root and bazel.

# Adds up the lines "cases: N passed, N failed" in a log.
print_totals() {
  awk '$1 == "cases:" {passed += $2; failed += $4}
    END {printf "%d passed, %d failed\n", passed, failed; exit failed > 0 || passed == 0}' "$1"
}

# Runs each command, whatever became of the last, and closes with the totals.
run_and_count() {
  local command log
  log=$(mktemp)
  for command; do
    if ! $command 2>&1 | tee -a "$log" && ! grep -qE '^cases: .* [1-9][0-9]* failed' "$log"; then
      echo "cases: 0 passed, 1 failed" >>"$log" # It did not build, or its bed did not come up.
    fi
  done
  local status=0
  print_totals "$log" || status=1
  rm "$log"
  return "$status"
}

need_rdma_bed() {
  need_packages iproute2
  [[ -n ${CORDMA_TEST_ADDRESS:-} ]] || need_guest
}

# Runs a line of shell on the adapter that the environment names, or else in the guest.
run_on_rdma() {
  if [[ -n ${CORDMA_TEST_ADDRESS:-} ]]; then
    bash -c "$*"
  else
    run_in_guest "export CORDMA_TEST_ADDRESS=rdma://192.0.2.2:0 CORDMA_TEST_SOURCE=192.0.2.1 \
      CORDMA_TEST_ADDRESS_V6='rdma://[fd00::2]:0'; $*"
  fi
}

run_test() {
  (($# == 0)) || die "test takes no arguments; see docs/testing.md for running a part"
  need_build_tools
  need_packages rdmacm-utils ibverbs-utils python3 strace valgrind clang-19 jq
  need_rdma_bed
  "$bazel" build //...
  run_and_count "tests/run native" "run_on_rdma tests/run rdma"
}

run_consumers() {
  local part
  for part; do
    [[ $part =~ ^(archives|bazel|pkg_config|cmake|manual)$ ]] ||
      die "consumers has the parts archives, bazel, pkg_config, cmake and manual, but no '$part'"
  done
  need_build_tools
  need_packages git pkg-config cmake ninja-build
  BAZEL=$bazel run_and_count "tests/programs/consumers.sh $*"
}
