# shellcheck shell=bash
# What the project's sources are, in a checkout or in an unpacked archive. Run from its root.

project_version() {
  sed -n '/^module(/,/^)/s/^ *version = "\(.*\)",$/\1/p' MODULE.bazel
}

# Copies the tracked files as they are now, and those that flags for `git ls-files` add.
# With no repository, that is every file but the ignored ones and earlier archives.
copy_sources() ( # DIRECTORY [FLAG...]
  local flags=("${@:2}") file
  if [[ ! -e .git ]]; then
    GIT_DIR=$(mktemp -d)
    trap 'rm -r "$GIT_DIR"' EXIT
    export GIT_DIR GIT_WORK_TREE=$PWD
    git init --quiet
    flags=(--others --exclude='cordma-*.tar.gz')
  fi
  mkdir -p "$1"
  git ls-files -z --cached --exclude-standard "${flags[@]}" | while read -r -d '' file; do
    [[ ! -f $file ]] || printf '%s\0' "$file"
  done | xargs -0 cp --parents --target-directory="$1"
)

# In seconds since 1970. An unpacked archive has it as the time of each file.
time_of_sources() {
  if [[ -n ${SOURCE_DATE_EPOCH:-} ]]; then
    echo "$SOURCE_DATE_EPOCH"
  elif [[ -e .git ]]; then
    git log -1 --format=%ct
  else
    stat --format=%Y MODULE.bazel
  fi
}
