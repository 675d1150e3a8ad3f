#!/usr/bin/env bash
# The native tests run with no privilege and with the default limits, whoever starts them.
source tests/programs/cases.sh

check test "$EUID" != 0
check grep -qE '^CapEff:\s+0+$' /proc/self/status
check test -O /proc/self/mem # It is root's in a process that is not dumpable.
check test "$(ulimit -S -n)" = 1024
check test "$(ulimit -H -l)" -le 8192
finish
