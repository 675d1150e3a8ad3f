"""How test programs are built."""

load("@rules_cc//cc:defs.bzl", "cc_test")
load("//tools/bazel:defs.bzl", "WARNINGS")

# Unoptimised code builds faster, and is where a coroutine's stack is hardest to keep flat.
CASE_COPTS = WARNINGS + ["-O0", "-U_FORTIFY_SOURCE"]
CASE_DEPS = ["//:asio", "//:cordma", "//tests/support"]

def cordma_test(name, srcs = None, deps = [], **attributes):
    """One doctest program.

    Args:
      name: the program's name.
      srcs: its sources, if not all those in its folder.
      deps: the libraries that it uses, besides the public ones and the test support.
      **attributes: for cc_test; the tag "rdma" says that it needs a device.
    """
    cc_test(
        name = name,
        srcs = native.glob(["*.cpp", "*.hpp"], allow_empty = True) if srcs == None else srcs,
        copts = CASE_COPTS,
        deps = deps + CASE_DEPS,
        **attributes
    )
