#!/usr/bin/env bash
# make_deb.sh PACKAGE ARCHIVE CONTROL VERSION: ARCHIVE is from lay_out.sh.
set -euo pipefail
package=$1 archive=$2 control=$3 version=$4
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
umask 022
root=$work/debian/halyard

mkdir -p "$root/usr" "$root/DEBIAN"
tar --extract --file="$archive" --directory="$root/usr" --no-same-owner
mv "$root/usr/share/doc/halyard/LICENSE" "$root/usr/share/doc/halyard/copyright"

# The dependencies are the libraries that the program was linked with on this system. The GPU back end is loaded only
# where there is a card, and its libraries are NVIDIA's to install.
touch "$work/debian/control"
# Debian's own come first, since a GCC from elsewhere may have put its libraries before them.
libraries=/usr/lib/$(dpkg-architecture --query DEB_HOST_MULTIARCH)
depends=$(cd "$work" && dpkg-shlibdeps -O --warnings=0 "-l$libraries" debian/halyard/usr/lib/halyard/halyard)
{
  echo "Package: halyard"
  echo "Version: $version"
  echo "Architecture: $(dpkg --print-architecture)"
  echo "Installed-Size: $(du --summarize --apparent-size --block-size=1K "$root/usr" | cut -f1)"
  echo "Depends: ${depends#shlibs:Depends=}"
  cat "$control"
} >"$root/DEBIAN/control"
(cd "$root" && find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)
dpkg-deb --build --root-owner-group -Zxz -z3 "$root" "$package" >/dev/null
