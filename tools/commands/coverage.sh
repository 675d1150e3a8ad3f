# shellcheck shell=bash disable=SC2154 # Other scripts set cache.

least_covered_percent=90

# Bazel shows one header under several paths, so the lines are merged by their file's real name.
summarise_lines() { # LIST_OF_MISSED_LINES
  awk -F '[:,]' -v least="$least_covered_percent" -v missed="$1" '
    $1 == "SF" {
      file = $2
      sub(/.*\/cordma\/|^\/proc\/self\/cwd\/(\.\/)?/, "", file)
    }
    $1 == "DA" && file ~ /^(lib|coro)\// {runs[file ":" $2] += $3}
    END {
      for (line in runs) {
        folder = line
        sub(/\/[^\/]*$/, "", folder)
        ++lines[folder]; ++all
        if (runs[line] > 0) {++hit[folder]; ++covered} else print line | "sort -V >" missed
      }
      for (folder in lines) printf "%-16s %5d of %5d\n", folder, hit[folder], lines[folder] | "sort"
      close("sort")
      percent = all ? 100 * covered / all : 0
      printf "%d of %d lines are covered: %.1f%%\n", covered, all, percent
      exit percent < least
    }'
}

# A cached result would leave no counts.
run_counted_suites() {
  local profiles=$cache/coverage
  bazel_test bazel-lines- --config=lines --nocache_test_results \
    "--test_env=LLVM_PROFILE_FILE=$profiles/%4m.profraw" \
    --sandbox_{add_mount_pair,writable_path}="$profiles" \
    --build_tests_only --test_tag_filters=doctest //tests/...
}

run_coverage() {
  (($# == 0)) || die "coverage takes no arguments"
  need_build_tools
  need_clang_runtimes
  local profiles=$cache/coverage programs
  rm -rf "$profiles"
  mkdir -p "$profiles"
  run_and_count run_counted_suites
  llvm-profdata-19 merge -sparse -o "$profiles/merged" "$profiles"/*.profraw
  mapfile -t programs < <(find bazel-lines-bin/tests/ -maxdepth 2 -type f -executable \
    -not -name '*.*' -printf '-object=%p\n')
  say "the lines that no test ran will be in $profiles/missed"
  llvm-cov-19 export -format=lcov "-instr-profile=$profiles/merged" "${programs[@]}" |
    summarise_lines "$profiles/missed" || die "under $least_covered_percent% of the lines are covered"
}
