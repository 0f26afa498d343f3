#!/usr/bin/env bash
# lay_out.sh ARCHIVE FILE...: packs the files as they are installed below a prefix.
set -euo pipefail
archive=$1
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
umask 022

for file in "${@:2}"; do
  case $file in
    # The program finds the GPU back end beside itself.
    */halyard) install -D --strip --mode=755 --target-directory="$root/lib/halyard" "$file" ;;
    *.so) install -D --strip --mode=644 --target-directory="$root/lib/halyard" "$file" ;;
    *.md | LICENSE) install -D --mode=644 "$file" "$root/share/doc/halyard/$file" ;;
    *) install -D --mode=644 "$file" "$root/share/halyard/$file" ;;
  esac
done
# The program holds a copy of Chart.js, and so does each report.
licence=/usr/share/doc/libjs-chart.js/copyright
[[ ! -e $licence ]] || install --mode=644 "$licence" "$root/share/doc/halyard/copyright.chart.js"
mkdir "$root/bin"
ln -s ../lib/halyard/halyard "$root/bin/halyard"
tar --create --file="$archive" --directory="$root" --sort=name --owner=0 --group=0 bin lib share
