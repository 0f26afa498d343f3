#!/usr/bin/env bash
# Run by //tools:install, which gives it the archive from lay_out.sh before the user's words.
set -euo pipefail
archive=$PWD/$1
shift

usage="usage: ./bazelw run //tools:install -- --prefix=DIR

Copies halyard, its examples and its manual to DIR/bin, DIR/lib/halyard and DIR/share. It needs the checkout no longer.

example: ./bazelw run //tools:install -- --prefix=~/.local"

refuse() {
  echo "error: $1" >&2
  exit 2
}

case "$#:${1:-}" in
  1:--help | 1:-h) echo "$usage" && exit ;;
  1:--prefix=?*) prefix=${1#--prefix=} ;;
  2:--prefix) prefix=$2 ;;
  *) refuse "give --prefix=DIR"$'\n'"$usage" ;;
esac

cd "${BUILD_WORKING_DIRECTORY:-.}"
# No shell expands a tilde after "--prefix=".
prefix=$(realpath --canonicalize-missing --no-symlinks -- "${prefix/#\~/$HOME}")
if [[ -e $prefix/bin/halyard && $(readlink "$prefix/bin/halyard") != ../lib/halyard/halyard ]]; then
  refuse "$prefix/bin/halyard is not from this installer; move it first"
fi
mkdir -p "$prefix"/{bin,lib,share} || refuse "cannot write in $prefix; choose a folder of your own, or install the .deb"
# An earlier version may have had files that this one lacks.
rm -rf "$prefix/lib/halyard" "$prefix/share/doc/halyard"
tar --extract --file="$archive" --directory="$prefix" --no-same-owner --no-overwrite-dir --keep-directory-symlink --touch

echo "installed $("$prefix/bin/halyard" --version) as $prefix/bin/halyard"
[[ :$PATH: == *":$prefix/bin:"* ]] || echo "$prefix/bin is not on your PATH"
printf 'try: halyard run --cluster=%q\n' "$prefix/share/halyard/cluster.json"
