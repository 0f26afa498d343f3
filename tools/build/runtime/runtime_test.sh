#!/usr/bin/env bash
# Fails if one of these programs needs a newer libstdc++ than Debian 12's.
set -euo pipefail
symbols=$(objdump --dynamic-syms --demangle "$@")
if grep -E 'GLIBCXX_3\.4\.(3[1-9]|[4-9][0-9])|CXXABI_1\.3\.(1[4-9]|[2-9][0-9])' <<<"$symbols"; then
  echo "add the members of libstdc++.a that define these to _NEWER_MEMBERS in tools/build/repositories.bzl"
  exit 1
fi
