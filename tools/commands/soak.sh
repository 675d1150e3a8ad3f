# shellcheck shell=bash disable=SC2154 # The set-up scripts set bazel.

# Of the seeds that follow one another it shows the last, which is the one that failed, if any did.
fold_seeds() {
  awk '$1 == "seed" {last = $0; ++seeds; next}
    seeds {print seeds " seeds, up to " last; seeds = 0} {print; fflush()}
    END {if (seeds) print last}'
}

soak_on() { # TRANSPORT SECONDS
  local line="CORDMA_SOAK_SECONDS=$2 bazel-bin/tests/random/random --test-suite=soak --no-skip"
  [[ -z ${CORDMA_TEST_SEED:-} ]] || line="CORDMA_TEST_SEED=${CORDMA_TEST_SEED@Q} $line"
  say "soaking on $1 for $2 s"
  if [[ $1 == shm ]]; then
    CORDMA_TEST_ADDRESS=shm://127.0.0.1:0 tests/as_ordinary_user bash -c "$line"
  elif [[ $1 == tcp ]]; then
    CORDMA_TEST_ADDRESS=tcp://127.0.0.1:0 tests/as_ordinary_user bash -c "$line"
  elif [[ $1 == iwarp ]]; then
    choose_iwarp_guest
    CORDMA_GUEST_TIMEOUT=$(($2 + 300)) test_in_guest "$line"
  else
    CORDMA_GUEST_TIMEOUT=$(($2 + 300)) run_on_rdma "$line"
  fi 2>&1 | fold_seeds
}

run_soak() {
  local word minutes=10 transports=() runs=()
  for word in "${@,,}"; do
    if [[ $word =~ ^(shm|rdma|iwarp|tcp)$ ]]; then
      transports+=("$word")
    elif [[ $word =~ ^0*([1-9][0-9]{0,5})$ ]]; then
      minutes=${BASH_REMATCH[1]}
    else
      die "soak takes a whole number of minutes, and shm, rdma, iwarp or tcp, not '$word'"
    fi
  done
  ((${#transports[@]})) || transports=(shm rdma iwarp tcp)
  need_build_tools
  [[ ${transports[*]} != *rdma* ]] || need_rdma_bed
  "$bazel" build //tests/random
  for word in "${transports[@]}"; do runs+=("soak_on $word $((minutes * 60))"); done
  run_and_count "${runs[@]}"
}
