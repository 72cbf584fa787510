#!/usr/bin/env bash
# Installs real servers, a small model and Python packages, then runs the tests that need them.
# Needs micromamba, python3, curl, ip, libnuma, chromium, sqlite3, jq and Slurm.
# Arguments go to the test runner, to pick tests by name.
set -euo pipefail
cd "$(dirname "$0")/.."

home=${CONVBENCH_REAL_SERVERS:-${XDG_CACHE_HOME:-$HOME/.cache}/convbench/real-servers}
mkdir -p "$home"

# conda_install PACKAGE PROGRAM
conda_install() {
  [ -x "$home/$1/bin/$2" ] && return
  command -v micromamba >/dev/null || { echo "micromamba is needed to install $1" >&2; exit 1; }
  micromamba create --quiet --yes --prefix "$home/$1" --override-channels --channel conda-forge "$1=*=cpu*"
}

conda_install llama.cpp llama-server
conda_install ollama ollama

# download MODEL_ID FOLDER FILE...
download() {
  mkdir -p "$home/$2"
  for file in "${@:3}"; do
    [ -f "$home/$2/$file" ] && continue
    curl --fail --silent --show-error --location --retry 3 --output "$home/download" \
      "${HF_ENDPOINT:-https://huggingface.co}/$1/resolve/main/$file"
    mv "$home/download" "$home/$2/$file"
  done
}

download HuggingFaceTB/SmolLM2-135M-Instruct model \
  config.json tokenizer.json tokenizer_config.json special_tokens_map.json generation_config.json \
  model.safetensors
download openai-community/gpt2 gpt2 tokenizer.json
download google-t5/t5-small t5-small tokenizer.json

python3 -m venv "$home/python"
"$home/python/bin/pip" install --quiet uv --requirement scripts/requirements.txt \
  --requirement tests/python/requirements.txt

if [ ! -f "$home/smol.gguf" ]; then
  "$home/python/bin/python" scripts/make_gguf.py "$home/model" "$home/converted"
  mv "$home/converted" "$home/smol.gguf"
fi

scripts/engines/install.sh "$home"

cargo test --locked --test cli --no-run

# Some engines open ports and look for peers by themselves, so the tests get a network that has only
# loopback. They get their own process ids too, so that no engine outlives them.
namespaces=(--net --pid --fork --kill-child --mount-proc)
[ "$(id -u)" = 0 ] || namespaces+=(--map-root-user)
# Slurm resolves addresses with AI_ADDRCONFIG, which finds none where 127.0.0.1 is the only one.
network='ip link set lo up && ip address add 127.0.0.2/8 dev lo'
# The tests run one at a time, as each server takes every core.
CONVBENCH_REAL_SERVERS=$home unshare "${namespaces[@]}" \
  sh -c "PATH=\$PATH:/usr/sbin; $network"' && "$@"' sh \
  cargo test --frozen --test cli -- --ignored --test-threads 1 "${@:-real_}"
