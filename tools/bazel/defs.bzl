"""The flags and include layout that all of cordma's C++ targets share."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")

WARNINGS = [
    "-Wall",
    "-Wextra",
    "-Wno-missing-field-initializers",  # Options are meant to be given in part.
]

def cordma_library(name, deps = []):
    """A folder of lib/ or coro/, whose headers are included as <cordma/FOLDER/...>.

    Args:
      name: the folder's name.
      deps: the libraries that it uses.
    """
    in_lib = native.package_name().startswith("lib/")
    cc_library(
        name = name,
        srcs = native.glob(["*.cpp"], allow_empty = True),
        hdrs = native.glob(["*.hpp"]),
        copts = WARNINGS,
        include_prefix = "cordma/" + native.package_name(),
        visibility = ["//coro:__subpackages__", "//tests:__subpackages__"] +
                     (["//lib:__subpackages__"] if in_lib else []),
        deps = deps,
    )

def cordma_program(name, deps, srcs = []):
    """A program whose main function is in NAME.cpp.

    Args:
      name: the program's name.
      deps: the libraries that it uses.
      srcs: its other files.
    """
    cc_binary(
        name = name,
        srcs = [name + ".cpp"] + srcs,
        copts = WARNINGS,
        deps = deps,
    )
