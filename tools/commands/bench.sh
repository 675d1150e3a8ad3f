# shellcheck shell=bash disable=SC2154 # The set-up scripts set bazel and cache.

need_ucx() {
  export CORDMA_UCX_BIN=$cache/ucx/bin
  [[ ! -x $CORDMA_UCX_BIN/ucx_perftest ]] || return 0
  conda_client >/dev/null || die "install micromamba, which gets UCX from conda-forge"
  install_from_conda_forge ucx=1.22 "$cache/ucx"
}

run_bench() {
  need_packages python3
  # The system's own, as that is the one with the system's matplotlib.
  local python=(/usr/bin/python3 -B -m) help
  # Bad arguments and --help get their answer before anything is built.
  help=$("${python[@]}" tools.bench.options "$@")
  if [[ -n $help ]]; then
    echo "$help"
    return
  fi
  need_packages libfabric-bin perftest python3-matplotlib "${rpc_peer_packages[@]}"
  need_ucx
  if [[ -z ${CORDMA_BENCH_BIN:-} ]]; then
    need_build_tools
    "$bazel" build //bench:{cordma-perf,cordma-reference,packet_rate} //bench:{cordma,grpc,capnp}-echo
  fi
  exec "${python[@]}" tools.bench "$@"
}
