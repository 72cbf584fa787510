#!/usr/bin/env bash
# Builds a wheel of the binary for this machine's kind, in target/wheels. Needs Rust and python3.
set -euo pipefail
cd "$(dirname "$0")/.."

python3 -m venv target/wheel-python
PATH=$PWD/target/wheel-python/bin:$PATH
pip install --quiet 'maturin[zig]>=1.9,<2'

if [ "$(uname)" = Linux ]; then
  # Zig links against glibc 2.17, whichever this machine has, so the wheel runs on old systems too.
  maturin build --release --zig --compatibility manylinux2014
else
  maturin build --release
fi
