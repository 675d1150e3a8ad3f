#!/usr/bin/env bash
# The manual's links lead somewhere.
# shellcheck source=tests/programs/cases.sh
source tests/programs/cases.sh
cd "$(dirname "$(realpath "$0")")/../.." || exit # A link may lead to any file of the checkout.

check python3 -B tests/docs/links.py
finish
