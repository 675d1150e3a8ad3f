# shellcheck shell=bash disable=SC2154 # The set-up scripts set root and bazel.

host_has_device() { compgen -G '/dev/infiniband/uverbs*' >/dev/null; }

run_demo() {
  [[ $* =~ ^(--rdma|--iwarp|--tcp)?$ ]] || die "demo takes only --tcp, --rdma or --iwarp"
  need_build_tools
  "$bazel" build //examples:echo_server //examples:echo_client
  if (($# == 0)); then
    examples/demo 127.0.0.1:0
  elif [[ $1 == --tcp ]]; then
    need_packages iproute2
    examples/two_hosts
  elif [[ $1 == --iwarp ]]; then
    choose_iwarp_guest
    run_in_guest 'examples/demo rdma://0.0.0.0:0'
  elif host_has_device; then
    examples/demo rdma://0.0.0.0:0
  else
    say "this host has no RDMA device, so the demo runs in an emulated guest, which is slow"
    need_guest
    run_in_guest 'examples/demo rdma://0.0.0.0:0'
  fi
}
