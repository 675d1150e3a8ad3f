// Names the flag or package that a build lacks, before the compiler trips over its absence.
// It comes first in the public headers, and in each folder's one source (tools/bazel/defs.bzl).
#pragma once

#if __cplusplus < 202002L || !defined(__cpp_impl_coroutine)
#error "cordma needs C++20: compile with -std=c++20 (in Bazel, --cxxopt=-std=c++20)"
#define CORDMA_REQUIREMENT_UNMET
#endif

#if __has_include(<boost/version.hpp>)
#include <boost/version.hpp>
#endif
#if !defined(BOOST_VERSION) || BOOST_VERSION < 108100
#error "cordma needs the headers of Boost 1.81 or later: install libboost1.81-dev or a newer one"
#define CORDMA_REQUIREMENT_UNMET
#endif

#if !__has_include(<infiniband/verbs.h>)
#error "cordma needs libibverbs: install libibverbs-dev"
#define CORDMA_REQUIREMENT_UNMET
#endif

#if !__has_include(<rdma/rdma_cma.h>)
#error "cordma needs librdmacm: install librdmacm-dev"
#define CORDMA_REQUIREMENT_UNMET
#endif

#if !__has_include(<liburing.h>)
#error "cordma needs liburing: install liburing-dev"
#define CORDMA_REQUIREMENT_UNMET
#endif

#if !__has_include(<numaif.h>)
#error "cordma needs libnuma: install libnuma-dev"
#define CORDMA_REQUIREMENT_UNMET
#endif

// After #error the compiler goes on, and buries the message. Only a missing file stops it.
#ifdef CORDMA_REQUIREMENT_UNMET
#include "cordma stops here: see the error above"
#endif
