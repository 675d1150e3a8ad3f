"""The flags and include layout that all of cordma's C++ targets share."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")

WARNINGS = [
    "-Wall",
    "-Wextra",
    "-Wno-missing-field-initializers",  # Options are meant to be given in part.
]

# GCC takes an included source for a header, whose classes should hold no file-local types.
_JOINED_PREAMBLE = """#ifndef __clang__
#pragma GCC diagnostic ignored "-Wsubobject-linkage"
#endif"""

def joined_source(name, srcs):
    """One source file that includes others, since parsing headers is most of a file's cost.

    Args:
      name: the start of its name.
      srcs: the files, which its user must list as textual_hdrs. Their local names must differ.

    Returns:
      A list with that file, or an empty one if there is nothing to join.
    """
    if not srcs:
        return []
    native.genrule(
        name = name + "_join",
        srcs = srcs,
        outs = [name + "_joined.cpp"],
        cmd = """{ echo '%s'; printf '#include "%%s"\\n' $(SRCS); } >$@""" % _JOINED_PREAMBLE,
        tags = ["manual"],
    )
    return [name + "_joined.cpp"]

def cordma_library(name, deps = []):
    """A folder of lib/ or coro/, whose headers are included as <cordma/FOLDER/...>.

    Args:
      name: the folder's name.
      deps: the libraries that it uses.
    """
    in_lib = native.package_name().startswith("lib/")
    srcs = native.glob(["*.cpp"], allow_empty = True)
    joined = Label("//tools/bazel:joined")
    cc_library(
        name = name,
        srcs = select({joined: joined_source(name, srcs), "//conditions:default": srcs}),
        textual_hdrs = select({joined: srcs, "//conditions:default": []}),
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
