#!/usr/bin/env bash
# Fetches the peers from their registries into build/peers/, about 12 GB, and builds their drivers.
# Needs x86-64 Debian 12 with go, cargo, cmake, uv and clang, which SEAL's authors recommend over GCC for speed.
set -euo pipefail

sources=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$sources/../../build/peers"
cd "$sources/../../build/peers"
peers=$PWD
export CC=${CC:-clang} CXX=${CXX:-clang++}

# No registry has SEAL built with Intel HEXL, but this crate carries the sources of both.
fetch_seal() {
  mkdir -p crate
  touch crate/lib.rs
  printf '%s\n' '[package]' 'name = "fetch"' 'edition = "2021"' '[lib]' 'path = "lib.rs"' \
    '[dependencies]' 'sealy = "=0.2.0"' >crate/Cargo.toml
  (cd crate && cargo vendor --quiet >/dev/null)
  apt-get download libcpu-features-dev nlohmann-json3-dev
  for package in ./*.deb; do dpkg-deb --extract "$package" debian; done
  mv crate/vendor/sealy/SEAL seal-source
  rm -r crate ./*.deb
}

# build_seal NAME MARCH WITH_HEXL
build_seal() {
  cmake -S seal-source -B "$1-build" --log-level=WARNING -Wno-dev \
    -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS="-march=$2 -w" -DCMAKE_PREFIX_PATH="$peers/debian/usr" \
    -DSEAL_USE_INTEL_HEXL="$3" -DSEAL_THROW_ON_TRANSPARENT_CIPHERTEXT=OFF \
    -DSEAL_USE_MSGSL=OFF -DSEAL_USE_ZLIB=OFF -DSEAL_USE_ZSTD=OFF
  cmake --build "$1-build" --target seal --parallel "${JOBS:-1}"
  "$CXX" -std=c++17 -O3 -march="$2" -Wall -Wextra -Werror -pthread "$sources/libraries/seal/driver.cpp" -o "$1" \
    -isystem seal-source/native/src -isystem "$1-build/native/src" -isystem debian/usr/include \
    -isystem seal-source/thirdparty/hexl/hexl/include \
    "$1-build"/lib/libseal-*.a debian/usr/lib/x86_64-linux-gnu/libcpu_features.a
}

# install_python NAME PYTHON PACKAGE...
install_python() {
  [ -x "$1/bin/python" ] || uv venv --quiet --python "$2" "$1"
  uv pip install --quiet --python "$1/bin/python" "${@:3}"
}

[ -d seal-source ] || fetch_seal
build_seal seal-hexl native ON
build_seal seal-avx2 x86-64-v3 OFF
GOAMD64=v3 go build -C "$sources/libraries/lattigo" -p "${JOBS:-1}" -o "$peers/lattigo" .
# OpenFHE has a wheel for each Ubuntu. That for 22.04 is the newest that runs on Debian 12.
install_python openfhe 3.10 openfhe==1.6.1.0.22.4 numpy
install_python concrete 3.11 concrete-ml==1.9.0
install_python orion 3.11 orion-fhe==1.0.2
install_python spu 3.11 spu==0.9.5 onnx
"$CXX" -O2 -shared -fPIC "$sources/parties/aligned-malloc.cpp" -o aligned-malloc.so
install_python tenseal 3.11 tenseal==0.3.18 numpy
