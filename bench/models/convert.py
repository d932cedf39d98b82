"""Writes a SmolLM model's safetensors files as one GGUF file. It needs gguf and numpy.

usage: convert.py FOLDER OUT.gguf
"""

import importlib
import json
import sys
from pathlib import Path
from typing import Any

# Only the benchmark's own environment has these, so the type checker is not asked to find them.
gguf: Any = importlib.import_module("gguf")
numpy: Any = importlib.import_module("numpy")


def read_json(path: Path) -> Any:
    return json.loads(path.read_text())


def add_vocabulary(out: Any, folder: Path, config: Any) -> None:
    tokenizer = read_json(folder / "tokenizer.json")
    added = {token["content"]: token for token in tokenizer["added_tokens"]}
    ids = tokenizer["model"]["vocab"] | {text: token["id"] for text, token in added.items()}
    vocabulary = sorted(ids, key=ids.get)

    def kind(text: str) -> Any:
        if text not in added:
            return gguf.TokenType.NORMAL
        return gguf.TokenType.CONTROL if added[text]["special"] else gguf.TokenType.USER_DEFINED

    out.add_tokenizer_model("gpt2")
    out.add_token_list(vocabulary)
    out.add_token_types([kind(text) for text in vocabulary])
    merges = tokenizer["model"]["merges"]
    out.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    out.add_bos_token_id(config["bos_token_id"])
    out.add_eos_token_id(config["eos_token_id"])
    out.add_add_bos_token(False)
    if config["model_type"] == "smollm3":
        out.add_tokenizer_pre("smaug-bpe")
        out.add_chat_template((folder / "chat_template.jinja").read_text())
    else:
        out.add_tokenizer_pre("smollm")
        out.add_chat_template(read_json(folder / "tokenizer_config.json")["chat_template"])


def add_tensors(out: Any, shard: Path, config: Any) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    blob = numpy.memmap(shard, numpy.uint8, "r")
    data = 8 + int.from_bytes(blob[:8], "little")
    for name, tensor in json.loads(bytes(blob[8:data])).items():
        if name == "__metadata__":
            continue
        start, end = tensor["data_offsets"]
        bfloat16 = numpy.frombuffer(blob[data + start : data + end], numpy.uint16)
        weights = (bfloat16.astype(numpy.uint32) << 16).view(numpy.float32).reshape(tensor["shape"])
        if "q_proj" in name or "k_proj" in name:
            # llama.cpp interleaves the two halves of each head.
            heads = config["num_attention_heads" if "q_proj" in name else "num_key_value_heads"]
            weights = weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        if weights.ndim == 2:
            weights = weights.astype(numpy.float16)
        out.add_tensor(names.get_name(name, try_suffixes=(".weight",)), weights)


def convert(folder: Path, target: Path) -> None:
    config = read_json(folder / "config.json")
    out = gguf.GGUFWriter(target, config["model_type"], use_temp_file=True)
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_block_count(config["num_hidden_layers"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_head_count(config["num_attention_heads"])
    out.add_head_count_kv(config["num_key_value_heads"])
    out.add_rope_freq_base(config["rope_theta"])
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])
    add_vocabulary(out, folder, config)
    for shard in sorted(folder.glob("*.safetensors")):
        add_tensors(out, shard, config)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()


if __name__ == "__main__":
    convert(Path(sys.argv[1]), Path(sys.argv[2]))
