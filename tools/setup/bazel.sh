# shellcheck shell=bash disable=SC2154 # common.sh sets root and cache.
# Finds or installs a Bazel that works here, and sets `bazel` to it.

# A Bazel on the PATH may still be of no use: the wrong version, or unable to download.
bazel_works() {
  mkdir -p "$cache"
  (cd "$root" && timeout 300 "$1" build --nobuild //third_party:ibverbs) &>"$cache/bazel-probe.log"
}

die_for_lack_of_bazel() {
  die "no working Bazel was found. Install one of these, and try again:
  Bazelisk, https://github.com/bazelbuild/bazelisk, which needs the internet;
  micromamba, https://mamba.readthedocs.io, with which this script installs conda-forge's Bazel."
}

# Installs nothing unless there is a way to a Bazel.
need_build_tools() {
  [[ -n ${BAZEL:-} || -d $cache/bazel-$(<"$root/.bazelversion")/env ]] || have bazelisk ||
    have bazel || conda_client >/dev/null || die_for_lack_of_bazel
  need_build_packages
  write_machine_settings
  need_bazel
}

# Writes the options that depend on this machine, for .bazelrc to import.
write_machine_settings() {
  # Bazel does not notice a new compiler or system header, so each set of them has its own objects.
  local system settings
  system=$({
    g++ --version
    dpkg-query -W libc6-dev 'libstdc++-*-dev' 'libboost*-dev' "${build_packages[@]}" || true
  } 2>/dev/null | cksum)
  settings="# tools/dev writes this file. Put your own options in user.bazelrc.
build '--disk_cache=$cache/objects/${system%% *}'
build '--test_env=CORDMA_CACHE=$cache'"
  [[ $(cat "$root/machine.bazelrc" 2>/dev/null) == "$settings" ]] ||
    echo "$settings" >"$root/machine.bazelrc"
}

need_bazel() {
  bazel=${BAZEL:-}
  [[ -z $bazel ]] || return 0

  local offline candidate
  offline=$cache/bazel-$(<"$root/.bazelversion")
  for candidate in bazelisk bazel; do
    bazel=$(command -v "$candidate") || continue
    # The verdict is kept, since a Bazel that cannot download takes long to say so.
    [[ ! $offline/rejected-$candidate -nt $bazel ]] || continue
    if bazel_works "$bazel"; then return; fi
    say "$bazel cannot build this project here:"
    tail -n 5 "$cache/bazel-probe.log" >&2
    if conda_client >/dev/null; then
      mkdir -p "$offline" && touch "$offline/rejected-$candidate"
      say "to have it tried again, remove $offline/rejected-$candidate"
    fi
  done

  if [[ ! -x $offline/env/bin/bazel-real ]]; then
    conda_client >/dev/null || die_for_lack_of_bazel
    install_from_conda_forge "bazel=$(<"$root/.bazelversion")" "$offline/env"
  fi
  local inputs
  inputs=$(cat "$root/MODULE.bazel" "$root/tools/setup/bazel-stand-ins" | cksum)
  if [[ $(cat "$offline/inputs" 2>/dev/null) != "$inputs" ]]; then
    need_packages unzip
    "$root/tools/setup/bazel-stand-ins" "$offline" "$root/MODULE.bazel"
    echo "$inputs" >"$offline/inputs"
  fi
  bazel=$offline/bazel
}
