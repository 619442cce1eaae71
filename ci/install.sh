# Installs what a tools/dev command needs. Sourced by tools/dev, which sets $root, $venv and $cache.

declare -A apt_packages=(
  [build]="g++ cmake ninja-build ccache python3-dev python3-venv libdnnl-dev libhwy-dev
           libsleef-dev libopenblas-openmp-dev libgoogle-glog-dev libgtest-dev libgmock-dev
           libprotobuf-dev protobuf-compiler zlib1g-dev libboost-context-dev libgloo-dev
           libdeflate-dev libkissfft-dev libdlpack-dev"
  [test]="openmpi-bin iproute2"
  [dataset]="dataset-fashion-mnist"
  [lint]="clang-19 clang-format-19 clang-tidy-19 g++-aarch64-linux-gnu"
)
# Without apt, only programs are checked here: CMake names the missing libraries.
declare -A programs=(
  [build]="c++ cmake ninja python3"
  [lint]="clang++-19 clang-format-19 clang-tidy-19 aarch64-linux-gnu-g++"
)

install_system_packages() {
  local group name missing=()
  if ! command -v apt-get >/dev/null; then
    for group in "$@"; do
      for name in ${programs[$group]:-}; do
        command -v "$name" >/dev/null || missing+=("$name")
      done
    done
    ((${#missing[@]} == 0)) || die "install these programs, then run this again: ${missing[*]}"
    return
  fi

  for group in "$@"; do
    for name in ${apt_packages[$group]:-}; do
      [[ $(dpkg-query -W -f='${db:Status-Status}\n' "$name" 2>/dev/null | sort -u) == installed ]] ||
        missing+=("$name")
    done
  done
  ((${#missing[@]} > 0)) || return 0

  local as_root=(env DEBIAN_FRONTEND=noninteractive)
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
    as_root=(sudo "${as_root[@]}")
  fi
  say "installing ${missing[*]}"
  # One unreachable repository fails the update, though the others may have all we need.
  "${as_root[@]}" apt-get update -qq >&2 || say "apt-get update failed; trying the old lists"
  "${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2 ||
    die "could not install these packages, which are named as in Debian 12: ${missing[*]}"
}

install_python_packages() {
  if ! [[ -x $venv/bin/python && -x $venv/bin/pip ]]; then
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 10))' ||
      die "Python 3.10 or newer is needed, but python3 is $(python3 --version)"
    say "creating $venv"
    python3 -m venv --clear "$venv"
  fi
  local group wanted installed
  for group in "$@"; do
    wanted=$root/ci/requirements-$group.txt
    installed=$venv/requirements-$group.txt
    if [[ -f $wanted ]] && ! cmp -s "$wanted" "$installed"; then
      say "installing the Python packages for: $group"
      "$venv/bin/python" -m pip install -q --disable-pip-version-check -r "$wanted" >&2
      cp "$wanted" "$installed"
    fi
  done
}

# require GROUP...: a group is an entry of apt_packages, a ci/requirements-GROUP.txt, or both.
require() {
  mkdir -p "$cache"
  (
    flock 9
    install_system_packages "$@"
    install_python_packages "$@"
  ) 9>"$cache/install.lock"
}
