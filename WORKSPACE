# Every outside library comes from the system (see third_party), and Bazel supplies rules_cc.
workspace(name = "cordma")
