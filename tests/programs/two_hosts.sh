#!/usr/bin/env bash
# The demo of two hosts with no adapter.
# shellcheck source=tests/programs/cases.sh
source tests/programs/cases.sh

check expect 0 'listening on 192.0.2.1:7471*transport tcp' examples/two_hosts
finish
