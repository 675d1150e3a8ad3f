# shellcheck shell=bash
# Finds out whether an address is that of an RDMA adapter of this host.

# Needs nothing built. Sets `scheme`, `host`, and `interface` to the one that has the address.
require_own_address() { # [ofi+PROVIDER://]ADDRESS
  [[ $# == 1 && $1 =~ ^((ofi\+[a-z0-9_]+)://)?(([0-9]{1,3}\.){3}[0-9]{1,3})$ ]] ||
    die "give the adapter's IPv4 address, with no scheme or port: tools/dev check-host 10.0.0.5
For a provider of libfabric, put its scheme first: tools/dev check-host ofi+efa://10.0.0.5"
  scheme=${BASH_REMATCH[2]:-rdma} host=${BASH_REMATCH[3]}
  [[ $scheme != rdma || $host != 127.* ]] ||
    die "loopback is on no RDMA device; \`rdma link\` lists the interfaces"
  need_packages iproute2
  interface=$(ip -oneline -4 address |
    awk -v wanted="$host/" 'index($4 "/", wanted) == 1 && !found++ {print $2}')
  [[ -n $interface ]] || die "no interface of this host has $host; \`ip -brief address\` lists them"
  [[ $scheme != rdma ]] || compgen -G '/dev/infiniband/uverbs*' >/dev/null ||
    die "this host has no RDMA device in /dev/infiniband; docs/hosts.md says how to get one"
}

require_adapter() {
  local way
  way=$(bazel-bin/tools/cordma-info "$scheme://$host:0") || die "cordma-info failed"
  [[ $way == *" would use $scheme "* ]] || die "$host is on no working device for $scheme:"$'\n'"$way"
}

# Prints nothing if it has only a link-local one.
ipv6_address_of() { # INTERFACE
  ip -oneline -6 address show dev "$1" scope global -tentative |
    awk '!found++ {sub("/.*", "", $4); print $4}'
}
