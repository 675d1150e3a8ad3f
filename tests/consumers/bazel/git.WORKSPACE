load("@bazel_tools//tools/build_defs/repo:git.bzl", "git_repository")

git_repository(
    name = "cordma",
    commit = "<COMMIT>",
    remote = "<GIT_URL>",
)
