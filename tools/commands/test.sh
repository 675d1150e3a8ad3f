# shellcheck shell=bash disable=SC2154 # The set-up scripts set root and bazel.

# Adds up the lines "cases: N passed, N failed" in a log.
print_totals() {
  awk '$1 == "cases:" {passed += $2; failed += $4}
    END {printf "%d passed, %d failed\n", passed, failed; exit failed > 0 || passed == 0}' "$1"
}

run_rdma_suites() {
  if [[ -n ${CORDMA_TEST_ADDRESS:-} ]]; then
    tests/run rdma
  else
    run_in_guest "CORDMA_TEST_ADDRESS=rdma://192.0.2.2:0 CORDMA_TEST_SOURCE=192.0.2.1 \
      CORDMA_TEST_ADDRESS_V6='rdma://[fd00::2]:0' tests/run rdma"
  fi
}

run_test() {
  (($# == 0)) || die "test takes no arguments; see docs/testing.md for running a part"
  need_build_packages
  need_packages rdmacm-utils iproute2
  need_bazel
  [[ -n ${CORDMA_TEST_ADDRESS:-} ]] || need_guest
  "$bazel" build //...

  local log status=0
  log=$(mktemp)
  BAZEL=$bazel tests/run native 2>&1 | tee -a "$log" || status=1
  run_rdma_suites 2>&1 | tee -a "$log" || status=1
  if ((status != 0)) && print_totals "$log" >/dev/null; then
    echo "cases: 0 passed, 1 failed" >>"$log" # A bed did not come up, or died.
  fi
  print_totals "$log" || status=1
  rm "$log"
  return "$status"
}
