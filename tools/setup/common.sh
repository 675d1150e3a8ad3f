# shellcheck shell=bash
# What every script under tools/ needs.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cache=${CORDMA_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/cordma}
export PATH=$PATH:/usr/sbin:/sbin
export root cache

say() { printf 'cordma: %s\n' "$*" >&2; }

die() {
  say "$@"
  exit 1
}

have() { command -v "$1" >/dev/null; }
