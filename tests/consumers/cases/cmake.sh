# shellcheck shell=bash disable=SC2154 # consumers.sh and cases.sh set the variables.
# Consumers of the unpacked binary archive that call find_package.

configure=(cmake -S . -B build -G Ninja "-DCMAKE_PREFIX_PATH=$prefix"
  "-DCMAKE_CXX_COMPILER=$system/bin/g++" "-DCMAKE_FIND_ROOT_PATH=$system"
  -DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY)

enter_cmake_consumer() {
  enter_new_consumer
  cp "$consumers/cmake/CMakeLists.txt" .
}

cmake_consumer_works() {
  enter_cmake_consumer
  system_without libfabric-dev
  expect 0 '' "${configure[@]}" -DCMAKE_CXX_STANDARD=17 # The targets must raise it.
  expect 0 '' cmake --build build
  all_echoes_work build
}

cmake_names() { # WORDS
  expect 1 "Reason given by package:*$1" "${configure[@]}" -U 'cordma_*'
}

cmake_says_what_is_missing() {
  enter_cmake_consumer
  each_missing_package_is_named cmake_names
  system_without
  expect 1 'Reason given by package:*libibverbs-dev' "${configure[@]}" -U 'cordma_*' \
    -DCMAKE_FIND_ROOT_PATH_MODE_LIBRARY=ONLY # The headers, but no library.
}

cmake_compares_versions() {
  enter_cmake_consumer
  system_without
  local status request
  while read -r status request; do
    sed "s/(cordma REQUIRED/(cordma $request REQUIRED/" "$consumers/cmake/CMakeLists.txt" \
      >CMakeLists.txt
    expect "$status" '' "${configure[@]}"
  done <<END
0 $version EXACT
0 0.0.1
0 0.0.1...$version
1 0.0.1 EXACT
1 0.0.1...<$version
1 999
END
}

check_cmake() {
  check cmake_consumer_works
  check cmake_says_what_is_missing
  check cmake_compares_versions
}
