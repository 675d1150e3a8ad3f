# shellcheck shell=bash disable=SC2154 # The set-up scripts set root and bazel.
# shellcheck source=tools/host/adapter.sh
source "$root/tools/host/adapter.sh"

run_check_host() {
  require_own_address "$@"
  need_build_tools
  need_packages rdmacm-utils ibverbs-utils python3
  # First what tells a wrong address, since the rest takes long to build.
  "$bazel" build //tools:cordma-info
  require_adapter
  "$bazel" build //...
  if [[ $scheme == rdma ]]; then as_root tools/host/check "$1"; else tools/host/check "$1"; fi
}
