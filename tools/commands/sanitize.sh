# shellcheck shell=bash disable=SC2154 # The set-up scripts set bazel and cache.

core_suites=(//tests/{reactor,shm,conformance,random,kv})
native_suites=("${core_suites[@]}"
  //tests/{unit,device,libfabric,channel,mesh,stream,packet,scripted,cost:batching}
  //tests/stand_in:{channel,conformance,device,mesh,random,shared_receives})

run_sanitized_suites() { # COMPILER CHECK doctest|core
  local config=${2/guest/asan} flags=() suites=("${native_suites[@]}")
  local name=$1-$config
  [[ $1 == gcc ]] || flags=(--config=clang)
  [[ $3 != core ]] || suites=("${core_suites[@]}")
  [[ $2 != guest ]] || suites=(//tests/{shm,conformance,channel,mesh,random,kv,stream,shared_receives,verbs,faults})
  say "checking with $1: $2"
  "$bazel" build "--config=$config" "${flags[@]}" "--platform_suffix=$name" \
    "--symlink_prefix=bazel-$name-" "${suites[@]}" || return
  if [[ $2 == guest ]]; then
    run_on_rdma "CORDMA_TEST_BIN=bazel-$name-bin tests/run rdma doctest"
  else
    CORDMA_TEST_BIN=bazel-$name-bin tests/run native "$3"
  fi
}

run_sanitize() {
  local word compiler check compilers=() checks=() runs=() extent=doctest
  for word in "${@,,}"; do
    case $word in
      gcc | clang) compilers+=("$word") ;;
      asan | tsan | guest) checks+=("$word") ;;
      core) extent=core ;;
      *) die "sanitize takes gcc, clang, asan, tsan, guest and core, not '$word'" ;;
    esac
  done
  ((${#compilers[@]})) || compilers=(gcc clang)
  ((${#checks[@]})) || checks=(asan tsan guest)
  need_build_tools
  [[ ${compilers[*]} != *clang* ]] || need_packages clang-19 libclang-rt-19-dev llvm-19
  [[ ${checks[*]} != *guest* ]] || need_rdma_bed
  for compiler in "${compilers[@]}"; do
    for check in "${checks[@]}"; do runs+=("run_sanitized_suites $compiler $check $extent"); done
  done
  run_and_count "${runs[@]}"
}

run_fuzzer() { # NAME LIMIT_FLAGS...
  "$bazel" build --config=fuzz --symlink_prefix=bazel-fuzz- "//tests/fuzz:$1" &&
    "bazel-fuzz-bin/tests/fuzz/$1" "${@:2}" -timeout=20 -max_len=1024 -verbosity=0 -print_funcs=0 \
      -print_final_stats=1 -artifact_prefix="$cache/" &&
    echo "cases: 1 passed, 0 failed"
}

run_fuzz() {
  [[ $* =~ ^[0-9]*$ ]] || die "fuzz takes a number of seconds, or nothing"
  need_build_tools
  need_packages clang-19 libclang-rt-19-dev
  mkdir -p "$cache"
  local limit=${1:+-max_total_time=$1}
  run_and_count "run_fuzzer "{shm,channel,packet}"_fuzzer ${limit:--seed=1 -runs=30000}"
}
