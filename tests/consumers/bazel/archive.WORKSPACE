load("@bazel_tools//tools/build_defs/repo:http.bzl", "http_archive")

http_archive(
    name = "cordma",
    sha256 = "<SHA256>",
    strip_prefix = "cordma-<VERSION>",
    urls = ["<ARCHIVE_URL>"],
)
