# shellcheck shell=bash disable=SC2154 # The set-up scripts set root and bazel.

host_has_device() { compgen -G '/dev/infiniband/uverbs*' >/dev/null; }

run_demo() {
  (($# == 0)) || die "demo takes no arguments"
  need_build_packages
  need_bazel
  "$bazel" build //examples:echo_server //examples:echo_client
  if host_has_device; then
    examples/demo rdma://0.0.0.0:0
  else
    say "this host has no RDMA device, so the demo runs in an emulated guest, which is slow"
    need_guest
    run_in_guest 'examples/demo rdma://0.0.0.0:0'
  fi
}
