# Defines cordma::cordma, cordma::asio and cordma::libfabric, or says which packages are missing.

# These two add to the lists `includes`, `libraries` and `missing` of their caller.
macro(_cordma_find_library name header package)
  find_path(cordma_${name}_INCLUDE_DIR ${header})
  find_library(cordma_${name}_LIBRARY ${name})
  mark_as_advanced(cordma_${name}_INCLUDE_DIR cordma_${name}_LIBRARY)
  list(APPEND includes "${cordma_${name}_INCLUDE_DIR}")
  list(APPEND libraries "${cordma_${name}_LIBRARY}")
  if(NOT cordma_${name}_INCLUDE_DIR OR NOT cordma_${name}_LIBRARY)
    list(APPEND missing ${package})
  endif()
endmacro()

# Not with find_package, which would overwrite what the project has found of Boost.
macro(_cordma_find_boost)
  find_path(cordma_boost_INCLUDE_DIR boost/version.hpp
    HINTS ${Boost_INCLUDE_DIRS} ${Boost_ROOT} ${BOOST_ROOT} PATH_SUFFIXES include)
  mark_as_advanced(cordma_boost_INCLUDE_DIR)
  list(APPEND includes "${cordma_boost_INCLUDE_DIR}")
  set(boost_version 0)
  if(EXISTS "${cordma_boost_INCLUDE_DIR}/boost/version.hpp")
    file(STRINGS "${cordma_boost_INCLUDE_DIR}/boost/version.hpp" boost_version
      REGEX "^#define BOOST_VERSION ")
    string(REGEX MATCH "[0-9]+" boost_version "${boost_version}")
  endif()
  if(NOT boost_version GREATER_EQUAL 108100)
    list(APPEND missing "Boost 1.81 or later (libboost1.81-dev)")
    unset(cordma_boost_INCLUDE_DIR CACHE) # So that the next run looks again.
  endif()
endmacro()

function(_cordma_define_targets)
  get_filename_component(prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  set(includes "${prefix}/include")
  set(libraries -pthread)
  set(missing "")
  _cordma_find_boost()
  _cordma_find_library(rdmacm rdma/rdma_cma.h librdmacm-dev)
  _cordma_find_library(ibverbs infiniband/verbs.h libibverbs-dev)
  _cordma_find_library(uring liburing.h liburing-dev)
  _cordma_find_library(numa numaif.h libnuma-dev)
  if(missing)
    string(REPLACE ";" "\n  " missing "${missing}")
    set(cordma_FOUND FALSE PARENT_SCOPE)
    set(cordma_NOT_FOUND_MESSAGE "cordma needs these packages:\n  ${missing}" PARENT_SCOPE)
    return()
  endif()
  list(REMOVE_DUPLICATES includes)

  add_library(cordma::cordma STATIC IMPORTED)
  set_target_properties(cordma::cordma PROPERTIES
    IMPORTED_LOCATION "${prefix}/lib/libcordma.a"
    IMPORTED_LINK_INTERFACE_LANGUAGES CXX
    INTERFACE_COMPILE_FEATURES cxx_std_20
    INTERFACE_INCLUDE_DIRECTORIES "${includes}"
    INTERFACE_LINK_LIBRARIES "${libraries}")

  add_library(cordma::asio INTERFACE IMPORTED)
  set_target_properties(cordma::asio PROPERTIES INTERFACE_LINK_LIBRARIES cordma::cordma)

  # libfabric itself is loaded at run time.
  add_library(cordma::libfabric STATIC IMPORTED)
  set_target_properties(cordma::libfabric PROPERTIES
    IMPORTED_LOCATION "${prefix}/lib/libcordma-libfabric.a"
    IMPORTED_LINK_INTERFACE_LANGUAGES CXX
    INTERFACE_LINK_LIBRARIES "cordma::cordma;${CMAKE_DL_LIBS}")
endfunction()

if(NOT TARGET cordma::cordma)
  _cordma_define_targets()
endif()
