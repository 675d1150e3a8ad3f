# shellcheck shell=bash disable=SC2154 # The set-up scripts set root, cache and compile_flags.
# shellcheck source=tools/setup/compile_flags.sh
source "$root/tools/setup/compile_flags.sh"

run_compile_commands() {
  (($# == 0)) || die "compile-commands takes no arguments"
  need_build_packages
  need_packages jq
  # Outside the checkout, where Bazel would take the linked folders for packages.
  lay_out_headers "$cache/headers-$(cksum <<<"$root" | cut -d' ' -f1)"
  local flags
  flags=$(printf '%s\n' "${compile_flags[@]}" | jq --raw-input . | jq --slurp .)
  find "$root" -name '*.cpp' | sort |
    jq --raw-input --null-input --arg root "$root" --argjson flags "$flags" \
      '[inputs | {directory: $root, file: ., arguments: ["g++", $flags[], "-c", .]}]' \
      >"$root/compile_commands.json"
  say "wrote $root/compile_commands.json"
}
