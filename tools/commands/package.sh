# shellcheck shell=bash disable=SC2154 # The set-up scripts set root, bazel and compile_flags.
# shellcheck source=tools/package/sources.sh
source "$root/tools/package/sources.sh"
# shellcheck source=tools/setup/compile_flags.sh
source "$root/tools/setup/compile_flags.sh"

# Copies the public headers and those that they include, in the layout that Bazel gives them.
install_headers() { # PREFIX SCRATCH
  lay_out_headers "$2"
  install -D -m 644 -t "$1/include/cordma" coro/api/*.hpp
  g++ "${compile_flags[@]}" -MM -x c++ coro/api/*.hpp | grep -oP '/parts/cordma/\K[^ ]+' | sort -u |
    xargs cp --parents --target-directory="$1/include/cordma"
}

install_binaries() { # PREFIX
  "$bazel" build --config=package //tools/package:all //tools:cordma-info //bench:cordma-perf
  local built
  built=$("$bazel" info --config=package bazel-bin)
  install -D -m 644 -t "$1/lib" "$built"/tools/package/libcordma{,-libfabric}.a
  install -D --strip -t "$1/bin" "$built/tools/cordma-info" "$built/bench/cordma-perf"
}

install_build_system_files() { # PREFIX VERSION
  install -D -m 644 -t "$1/lib/pkgconfig" tools/package/pkgconfig/*
  install -D -m 644 -t "$1/lib/cmake/cordma" tools/package/cmake/*
  sed -i "s/@VERSION@/$2/g" "$1"/lib/pkgconfig/* "$1"/lib/cmake/cordma/*
}

# The same files give the same bytes, whoever packs them and when.
write_archive() { # FOLDER ARCHIVE
  local time
  time=$(time_of_sources)
  tar --create --directory="${1%/*}" --format=gnu --sort=name --mtime="@$time" \
    --owner=0 --group=0 --numeric-owner --mode='a=rX,u+w,a-s' "${1##*/}" |
    gzip -9 --no-name >"$1.tar.gz"
  mv "$1.tar.gz" "$2"
  echo "$2"
}

run_package() (
  [[ $# == 1 && $1 == [^-]* ]] || die "package takes one directory, as in: tools/dev package dist"
  local destination version
  destination=$(realpath --canonicalize-missing "$1")
  if ! mkdir -p "$destination" || [[ ! -w $destination ]]; then
    die "cannot write to the directory $1"
  fi
  cd "$root" || exit
  version=$(project_version)
  [[ -n $version ]] || die "MODULE.bazel gives no version"
  need_build_tools
  need_packages git
  if [[ -e .git && -n $(git status --porcelain -- . ':!*.tar.gz') ]]; then
    say "the checkout has uncommitted changes; the source archive takes those to tracked files"
  fi

  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  local sources=$scratch/cordma-$version prefix
  prefix=$sources-linux-$(uname -m)
  copy_sources "$sources"
  install_binaries "$prefix"
  install_headers "$prefix" "$scratch/layout"
  install_build_system_files "$prefix" "$version"
  write_archive "$sources" "$destination/cordma-$version-src.tar.gz"
  write_archive "$prefix" "$destination/${prefix##*/}.tar.gz"
)
