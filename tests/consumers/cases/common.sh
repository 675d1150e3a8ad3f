# shellcheck shell=bash disable=SC2154 # consumers.sh and cases.sh set the variables.
# What the cases of all build systems share.

# These servers live too briefly for Java's optimising compiler to pay.
export shared_bazelrc="startup --host_jvm_args=-XX:TieredStopAtLevel=1"

fail() {
  echo "$*"
  return 1
}

# Stops a workspace's server, and removes what it built.
end_bazel_in() { (cd "$1" && "$bazel" clean --expunge); }

enter_new_consumer() { # [DIRECTORY]
  cd "${1:-$scratch}" || return
  cp "$consumers"/*.[ch]pp .
}

echo_works() { # PROGRAM
  local transport=shm
  [[ $1 != *libfabric_echo && $1 != *shared_echo ]] || transport=ofi+tcp
  patience=60 expect 0 "hello came back over $transport" "$1"
}

all_echoes_work() { # DIRECTORY
  local program
  for program in echo asio_echo libfabric_echo; do echo_works "$1/$program"; done
}

# The command must fail, and the first error of each file that it compiles must hold the words.
first_errors_say() { # WORDS COMMAND...
  local output first
  if output=$(timeout "$patience" "${@:2}" 2>&1); then fail "${*:2} did not fail"; fi
  first=$(awk '/^ERROR: .*Compiling/ {seen = 0} /: (fatal )?error: / && !seen++' <<<"$output")
  if [[ -z $first ]] || grep -qvF -- "$1" <<<"$first"; then
    fail "${*:2}: wanted \"$1\" in each first error, got: $output"
  fi
}

# Calls a build on systems that each lack one thing.
each_missing_package_is_named() { # COMMAND...
  local package
  for package in $required_libraries libboost1.81-dev; do
    system_without "$package"
    "$@" "$package"
  done
  system_with_old_boost
  "$@" 'Boost 1.81 or later'
}
