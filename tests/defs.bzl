"""How test programs are built."""

load("@rules_cc//cc:defs.bzl", "cc_test")
load("//tools/bazel:defs.bzl", "joined_library")

def test_library(name, srcs = None, deps = [], optimise = True):
    """Test code, compiled as one file, and linked whole into each program that uses it.

    Args:
      name: the library's name.
      srcs: its .cpp files, if not all those in its folder.
      deps: the libraries that it uses.
      optimise: whether that is worth its time.
    """
    joined_library(
        name = name,
        testonly = True,
        srcs = srcs,
        copts = ["-O1"] if optimise else ["-O0", "-U_FORTIFY_SOURCE"],
        linkstatic = True,
        visibility = ["//tests:__subpackages__"],
        deps = deps,
        alwayslink = True,
    )

def cordma_test(name, srcs = None, deps = [], **attributes):
    """One doctest program, and the library NAME_cases, with which others can run its cases.

    The cases are unoptimised: that builds faster, and is where a stack is hardest to keep flat.

    Args:
      name: the program's name.
      srcs: its .cpp files, if not all those in its folder.
      deps: the libraries that it uses, besides the public ones and the test support.
      **attributes: for cc_test; the tag "rdma" says that it needs a device.
    """
    test_library(name + "_cases", srcs, deps + ["//tests/support"], optimise = False)
    cc_test(name = name, deps = [name + "_cases"], **attributes)
