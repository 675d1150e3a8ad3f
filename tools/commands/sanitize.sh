# shellcheck shell=bash disable=SC2154 # The set-up scripts set bazel and cache.

run_sanitized_suites() { # CONFIG
  "$bazel" build "--config=$1" "--symlink_prefix=bazel-$1-" \
    //tests/{unit,reactor,shm,conformance,stand_in:conformance,stand_in:device,cost:batching} &&
    CORDMA_TEST_BIN=bazel-$1-bin tests/run doctest
}

run_sanitize() {
  (($# == 0)) || die "sanitize takes no arguments"
  need_build_tools
  run_and_count "run_sanitized_suites asan" "run_sanitized_suites tsan"
}

run_fuzzer() { # LIMIT_FLAGS...
  "$bazel" build --config=fuzz --symlink_prefix=bazel-fuzz- //tests/fuzz:shm_fuzzer &&
    bazel-fuzz-bin/tests/fuzz/shm_fuzzer "$@" -timeout=20 -max_len=1024 -verbosity=0 -print_funcs=0 \
      -print_final_stats=1 -artifact_prefix="$cache/" &&
    echo "cases: 1 passed, 0 failed"
}

run_fuzz() {
  [[ $* =~ ^[0-9]*$ ]] || die "fuzz takes a number of seconds, or nothing"
  need_build_tools
  need_packages clang-19 libclang-rt-19-dev
  mkdir -p "$cache"
  if (($#)); then
    run_and_count "run_fuzzer -max_total_time=$1"
  else
    run_and_count "run_fuzzer -seed=1 -runs=30000"
  fi
}
