load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "boost",
    includes = ["."],
    textual_hdrs = glob(["boost/**"]),
    visibility = ["//visibility:public"],
)
