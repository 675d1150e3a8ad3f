"""How test programs are built."""

load("@rules_cc//cc:defs.bzl", "cc_test")
load("//tools/bazel:defs.bzl", "joined_library")

def test_library(name, srcs = None, deps = [], optimise = True, tags = []):
    """Test code, compiled as one file, and linked whole into each program that uses it.

    Args:
      name: the library's name.
      srcs: its .cpp files, if not all those in its folder.
      deps: the libraries that it uses.
      optimise: whether that is worth its time.
      tags: for cc_library.
    """
    joined_library(
        name = name,
        testonly = True,
        srcs = srcs,
        copts = ["-O1"] if optimise else ["-O0", "-U_FORTIFY_SOURCE"],
        linkstatic = True,
        tags = tags,
        visibility = ["//tests:__subpackages__"],
        deps = deps,
        alwayslink = True,
    )

def cordma_test(name, srcs = None, deps = [], tags = [], **attributes):
    """One doctest program, and the library NAME_cases, with which others can run its cases.

    The cases are unoptimised: that builds faster, and is where a stack is hardest to keep flat.

    Args:
      name: the program's name.
      srcs: its .cpp files, if not all those in its folder.
      deps: the libraries that it uses, besides the public ones and the test support.
      tags: for both; "rdma" says that it needs a device.
      **attributes: for cc_test.
    """
    test_library(name + "_cases", srcs, deps + ["//tests/support"], optimise = False, tags = tags)
    cc_test(name = name, deps = [name + "_cases"], tags = tags, **attributes)
