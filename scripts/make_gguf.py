"""Write SmolLM2's Hugging Face folder as an 8-bit GGUF file, without needing PyTorch."""

import argparse
import json
import struct
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

Weights = NDArray[np.float32]
EIGHT_BIT = gguf.GGMLQuantizationType.Q8_0


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def read_weights(path: Path) -> dict[str, Weights]:
    with path.open("rb") as file:
        (index_size,) = struct.unpack("<Q", file.read(8))
        index = json.loads(file.read(index_size))
        data = file.read()
    index.pop("__metadata__", None)
    weights = {}
    for name, about in index.items():
        if about["dtype"] != "BF16":
            raise SystemExit(f"{path}: {name} is {about['dtype']}, and only BF16 is handled")
        stored = np.frombuffer(data[slice(*about["data_offsets"])], "<u2")
        # A bfloat16 is the upper half of a float32.
        widened = np.stack([np.zeros_like(stored), stored], axis=1)
        weights[name] = widened.view("<f4").reshape(about["shape"])
    return weights


def pair_rotary_rows(matrix: Weights, head_size: int) -> Weights:
    """Move rows i and i + head_size/2 of each head side by side, where llama.cpp expects them."""
    within_head = np.arange(head_size).reshape(2, -1).T.ravel()
    head_starts = np.arange(0, len(matrix), head_size)
    return matrix[np.add.outer(head_starts, within_head).ravel()]


def describe_model(out: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    for add, key in (
        (out.add_context_length, "max_position_embeddings"),
        (out.add_block_count, "num_hidden_layers"),
        (out.add_head_count, "num_attention_heads"),
        (out.add_head_count_kv, "num_key_value_heads"),
        (out.add_embedding_length, "hidden_size"),
        (out.add_feed_forward_length, "intermediate_size"),
        (out.add_layer_norm_rms_eps, "rms_norm_eps"),
        (out.add_rope_freq_base, "rope_theta"),
        (out.add_bos_token_id, "bos_token_id"),
        (out.add_eos_token_id, "eos_token_id"),
    ):
        add(config[key])


def describe_tokenizer(out: gguf.GGUFWriter, folder: Path) -> None:
    tokenizer = read_json(folder / "tokenizer.json")
    by_id = {number: text for text, number in tokenizer["model"]["vocab"].items()}
    types = [gguf.TokenType.NORMAL] * len(by_id)
    for added in tokenizer["added_tokens"]:
        types[added["id"]] = gguf.TokenType.CONTROL
    out.add_token_list([by_id[number] for number in range(len(by_id))])
    out.add_token_types(types)
    out.add_token_merges(tokenizer["model"]["merges"])
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smollm")
    out.add_add_bos_token(False)
    out.add_chat_template(read_json(folder / "tokenizer_config.json")["chat_template"])


def add_weights(out: gguf.GGUFWriter, weights: dict[str, Weights], config: dict[str, Any]) -> None:
    renamed = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for name, values in weights.items():
        gguf_name = renamed[name.removesuffix(".weight")] + ".weight"
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            values = pair_rotary_rows(values, head_size)
        if values.ndim > 1:
            out.add_tensor(gguf_name, gguf.quantize(values, EIGHT_BIT), raw_dtype=EIGHT_BIT)
        else:
            out.add_tensor(gguf_name, values)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()

    config = read_json(arguments.folder / "config.json")
    out = gguf.GGUFWriter(arguments.output, "llama")
    describe_model(out, config)
    describe_tokenizer(out, arguments.folder)
    add_weights(out, read_weights(arguments.folder / "model.safetensors"), config)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


if __name__ == "__main__":
    main()
