# shellcheck shell=bash
# Installers shared by ./bazelw and .ci/run. Each says what it installs and does nothing if that is present.

HALYARD_CACHE="${XDG_CACHE_HOME:-$HOME/.cache}/halyard"

say() { echo "setup: $*" >&2; }

# install_packages NAME...
install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    say "this is not a Debian system; assuming that it has its own builds of: $*"
    return
  fi
  local installed name missing=() as_root=()
  installed=$(dpkg-query -W -f='${Package} ${db:Status-Status}\n' "$@" 2>/dev/null || true)
  for name in "$@"; do
    grep -qxF "$name installed" <<<"$installed" || missing+=("$name")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  say "installing Debian packages: ${missing[*]}"
  "${as_root[@]}" apt-get update -qq >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
    "${missing[@]}" >&2
}

# install_from_conda_forge NAME VERSION: fills $HALYARD_CACHE/NAME-VERSION, or fails.
install_from_conda_forge() {
  local prefix="$HALYARD_CACHE/$1-$2" conda
  [[ -e "$prefix/.complete" ]] && return
  conda=$(command -v micromamba || command -v conda) || return 1
  say "installing $1 $2 from conda-forge into $prefix"
  rm -rf "$prefix"
  "$conda" create -q -y -p "$prefix" --override-channels -c conda-forge "$1=$2" >&2 && touch "$prefix/.complete"
}

# install_gcc VERSION: sets CC to conda-forge's GCC if the default is older, unless CC is set.
install_gcc() {
  [[ -n ${CC:-} ]] && return
  (($(gcc -dumpversion | cut -d. -f1) >= $1)) && return
  # Without conda, the build itself says what is missing.
  install_from_conda_forge gxx "$1" || return 0
  local prefix="$HALYARD_CACHE/gxx-$1"
  export CC="$prefix/system-gcc"
  [[ -x $CC ]] && return
  # Tests find its libstdc++ in a folder that hides no other library of the system's.
  mkdir -p "$prefix/runtime" && ln -sf ../lib/libstdc++.so.6 "$prefix/runtime/"
  # It would otherwise take conda's C library, and none of the system's packages.
  printf '#!/usr/bin/env bash\nexec %q --sysroot=/ "$@" -Wl,-rpath,%q\n' "$prefix/bin/gcc" "$prefix/runtime" >"$CC"
  chmod +x "$CC"
}

# download_program URL SHA256 FILE
download_program() {
  install_packages ca-certificates curl
  say "downloading $1 to $3"
  mkdir -p "$(dirname "$3")"
  curl --fail --location --silent --show-error --output "$3.part" "$1"
  if ! sha256sum --check --status <<<"$2  $3.part"; then
    rm "$3.part"
    say "$1 does not have the checksum $2"
    return 1
  fi
  chmod +x "$3.part"
  mv "$3.part" "$3"
}

# install_python_tools ROOT: sets HALYARD_PYTHON to an interpreter for the tests and linters, unless it is set.
install_python_tools() {
  [[ -n ${HALYARD_PYTHON:-} ]] && return
  install_packages python3-numpy python3-pandas python3-torch python3-venv
  # An environment does not outlive an upgrade of its Python.
  local prefix list="$1/tools/build/python_tools.txt"
  prefix="$HALYARD_CACHE/tools-$(basename "$(readlink -f /usr/bin/python3)")"
  export HALYARD_PYTHON="$prefix/bin/python"
  cmp -s "$list" "$prefix/.complete" && return
  say "installing $list into $prefix"
  /usr/bin/python3 -m venv --clear --system-site-packages "$prefix" >&2 &&
    "$HALYARD_PYTHON" -m pip install -q -r "$list" >&2 && cp "$list" "$prefix/.complete"
}
