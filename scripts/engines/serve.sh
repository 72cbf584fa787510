#!/usr/bin/env bash
# Starts one of the programs that install.sh installs, on the loopback address.
# Several of them open further ports, so run this in a network namespace that has only loopback.
#
#   serve.sh vllm PORT TOKENS [FLAG...]     full attention, with a cache of about TOKENS
#   serve.sh window|hybrid PORT [FLAG...]   a cache too large to fill
#   serve.sh lmcache PORT TOKENS GB         vLLM with a second tier of GB; LMCache takes PORT+1 and PORT+2
#   serve.sh smol-lmcache PORT TOKENS GB    the same with SmolLM2's real weights
#   serve.sh sglang PORT TOKENS [FLAG...]
#   serve.sh vllm-router PORT URL URL
#   serve.sh litellm PORT URL URL           needs a key in LITELLM_MASTER_KEY
#   serve.sh dynamo PORT                    Dynamo's router, before two of its mock engines
set -euo pipefail
home=${CONVBENCH_REAL_SERVERS:-${XDG_CACHE_HOME:-$HOME/.cache}/convbench/real-servers}
# Models are named by relative paths, since a server's replies repeat the path.
cd "$home"
export HF_HUB_OFFLINE=1 DO_NOT_TRACK=1 VLLM_NO_USAGE_STATS=1 LMCACHE_TRACK_USAGE=false
export GLOO_SOCKET_IFNAME=lo OMP_NUM_THREADS=1
export VLLM_HOST_IP=127.0.0.1 VLLM_LOOPBACK_IP=127.0.0.1 VLLM_CPU_OMP_THREADS_BIND=nobind
export VLLM_SERVER_DEV_MODE=1 VLLM_ENABLE_RESPONSES_API_STORE=${VLLM_ENABLE_RESPONSES_API_STORE:-1}
program=$1 port=$2
shift 2

# The bytes of KV cache that a token takes in each model.
full_bytes=256
smol_bytes=23040

# vllm MODEL FLAG...
vllm() {
  exec vllm/bin/vllm serve "$1" --served-model-name smol --host 127.0.0.1 --port "$port" \
    --enforce-eager --dtype bfloat16 --max-model-len 8192 \
    --enable-prompt-tokens-details --enable-per-request-metrics "${@:2}"
}

# with_lmcache GB MODEL FLAG...
with_lmcache() {
  vllm/bin/lmcache server --host 127.0.0.1 --port $((port + 2)) \
    --http-host 127.0.0.1 --http-port $((port + 1)) --l1-size-gb "$1" --no-l1-use-lazy \
    --eviction-policy LRU --chunk-size 256 --supported-transfer-mode engine_driven &
  vllm "${@:2}" --block-size 32 --disable-hybrid-kv-cache-manager --kv-transfer-config '{
    "kv_connector": "LMCacheMPConnector", "kv_role": "kv_both",
    "kv_connector_extra_config": {"lmcache.mp.host": "tcp://127.0.0.1", "lmcache.mp.port": '$((port + 2))'}}'
}

case $program in
  vllm)
    vllm ./full --load-format dummy --block-size 32 --kv-cache-memory-bytes $(($1 * full_bytes)) "${@:2}"
    ;;
  window)
    vllm ./window --load-format dummy --block-size 32 --kv-cache-memory-bytes 400000000 "$@"
    ;;
  hybrid)
    vllm ./hybrid --load-format dummy --enable-prefix-caching --kv-cache-memory-bytes 800000000 "$@"
    ;;
  lmcache)
    with_lmcache "$2" ./full --load-format dummy --kv-cache-memory-bytes $(($1 * full_bytes))
    ;;
  smol-lmcache)
    with_lmcache "$2" ./model --max-model-len 2048 --kv-cache-memory-bytes $(($1 * smol_bytes))
    ;;
  sglang)
    SGLANG_USE_CPU_ENGINE=1 SGLANG_HOST_IP=127.0.0.1 exec sglang/bin/python -m sglang.launch_server \
      --model-path ./full --served-model-name smol --host 127.0.0.1 --port "$port" --device cpu \
      --attention-backend torch_native --sampling-backend pytorch --disable-overlap-schedule \
      --load-format dummy --max-total-tokens "$1" --context-length 8192 \
      --enable-cache-report --enable-metrics --sleep-on-idle "${@:2}"
    ;;
  vllm-router)
    exec routers/bin/vllm-router --host 127.0.0.1 --port "$port" --policy round_robin \
      --prometheus-host 127.0.0.1 --prometheus-port $((port + 1)) --worker-urls "$@"
    ;;
  litellm)
    {
      echo 'model_list:'
      for url in "$@"; do
        echo "  - {model_name: smol, litellm_params: {model: hosted_vllm/smol, api_base: '$url/v1'}}"
      done
    } >"litellm-$port.yaml"
    LITELLM_LOCAL_MODEL_COST_MAP=True exec routers/bin/litellm --config "litellm-$port.yaml" \
      --host 127.0.0.1 --port "$port"
    ;;
  dynamo)
    DYN_FILE_KV=$(mktemp -d)
    export DYN_FILE_KV DYN_TCP_RPC_HOST=127.0.0.1 DYN_TCP_RESPONSE_STREAM_HOST=lo
    planes=(--discovery-backend file --request-plane tcp --event-plane zmq)
    dynamo/bin/python -m dynamo.mocker --model-path ./full --num-workers 2 \
      --block-size 32 "${planes[@]}" &
    exec dynamo/bin/python -m dynamo.frontend --http-host 127.0.0.1 --http-port "$port" \
      --router-mode kv "${planes[@]}"
    ;;
  *)
    echo "serve.sh: unknown program $program" >&2
    exit 2
    ;;
esac
