#!/usr/bin/env bash
# The examples' flags and messages.
# shellcheck disable=SC2317 # check calls the cases.
# shellcheck source=tests/programs/cases.sh
source tests/programs/cases.sh

for program in echo_server echo_client ping; do
  check expect 0 '--reactor' "$examples/$program" --help
  check expect 1 'address is required' "$examples/$program"
  check expect 1 'epoll not in {uring,asio}' "$examples/$program" 127.0.0.1:1 --reactor epoll
  check expect 1 'the port is missing' "$examples/$program" 127.0.0.1 --reactor asio
done
for number in -1 1e3 1.5 1,000 4k '' 99999999999999999999; do
  check expect 1 '--count' "$examples/echo_client" 127.0.0.1:1 --count "$number"
done
check expect 1 'source_address' "$examples/echo_client" 127.0.0.1:1 --source nowhere

readme_shows_the_echo_of_the_example() {
  local code
  code=$(sed -n '/^cordma::task<> echo(/,/^}/p' examples/echo_server.cpp)
  [[ -n $code && $(<README.md) == *"$code"* ]]
}
check readme_shows_the_echo_of_the_example
finish
