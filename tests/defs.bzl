"""How test programs are built."""

load("@rules_cc//cc:defs.bzl", "cc_test")
load("//tools/bazel:defs.bzl", "WARNINGS")

def cordma_test(name, deps = [], **attributes):
    """One doctest program, made of all sources in its folder.

    Args:
      name: the program's name.
      deps: the libraries that it uses, besides the public ones and the test support.
      **attributes: for cc_test; the tag "rdma" says that it needs a device.
    """
    cc_test(
        name = name,
        srcs = native.glob(["*.cpp", "*.hpp"], allow_empty = True),
        # Unoptimised code builds faster, and is where a coroutine's stack is hardest to keep flat.
        copts = WARNINGS + ["-O0", "-U_FORTIFY_SOURCE"],
        deps = deps + ["//:asio", "//:cordma", "//tests/support"],
        **attributes
    )
