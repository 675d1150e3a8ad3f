# shellcheck shell=bash disable=SC2154 # The set-up scripts set root and bazel.
# shellcheck source=tools/package/sources.sh
source "$root/tools/package/sources.sh"

# Copies the public headers and those that they include, in the layout that Bazel gives them.
install_headers() { # PREFIX SCRATCH
  mkdir -p "$1/include" "$2/cordma"
  ln -s "$root"/{lib,coro} "$root"/coro/api/*.hpp "$2/cordma"
  (
    cd "$2" || exit
    g++ -std=c++20 -I. -MM -x c++ cordma/*.hpp | grep -oE '\bcordma/[^ ]+\.hpp' | sort -u |
      xargs cp --parents --dereference --target-directory="$1/include"
  )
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
