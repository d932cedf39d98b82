//! Downloads SmolLM2-135M-Instruct and writes it as a GGUF file. It is far too small to code,
//! but it lets a test talk to a real inference server.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

const SOURCE: &str = "https://huggingface.co/HuggingFaceTB/SmolLM2-135M-Instruct/resolve/main";
const ALIGNMENT: usize = 32;
const TENSOR_NAMES: [(&str, &str); 12] = [
    ("model.embed_tokens", "token_embd"),
    ("model.norm", "output_norm"),
    ("model.layers", "blk"),
    ("input_layernorm", "attn_norm"),
    ("post_attention_layernorm", "ffn_norm"),
    ("self_attn.q_proj", "attn_q"),
    ("self_attn.k_proj", "attn_k"),
    ("self_attn.v_proj", "attn_v"),
    ("self_attn.o_proj", "attn_output"),
    ("mlp.gate_proj", "ffn_gate"),
    ("mlp.up_proj", "ffn_up"),
    ("mlp.down_proj", "ffn_down"),
];

pub fn make(target: &Path) -> Result<()> {
    if target.exists() {
        return Ok(());
    }
    let partial = target.with_extension("partial");
    let download = |name: &str| -> Result<Vec<u8>> {
        crate::run(
            Command::new("curl")
                .args(["-fsSL", "--retry", "3", &format!("{SOURCE}/{name}"), "-o"])
                .arg(&partial),
        )?;
        Ok(fs::read(&partial)?)
    };
    let json = |name| -> Result<Value> { Ok(serde_json::from_slice(&download(name)?)?) };
    let config = json("config.json")?;
    let metadata = metadata(
        &config,
        &json("tokenizer.json")?,
        &json("tokenizer_config.json")?,
    )
    .context("the model's settings have changed")?;
    let (count, index, data) = tensors(&download("model.safetensors")?, &config)
        .context("the model's weights have changed")?;
    let mut file = [
        &b"GGUF"[..],
        &3u32.to_le_bytes(),
        &size(count),
        &size(metadata.len()),
        &metadata.concat(),
        &index,
    ]
    .concat();
    file.resize(file.len().next_multiple_of(ALIGNMENT), 0);
    file.extend(data);
    fs::write(&partial, file)?;
    Ok(fs::rename(partial, target)?)
}

fn size(number: usize) -> [u8; 8] {
    (number as u64).to_le_bytes()
}

fn string(text: &str) -> Vec<u8> {
    [&size(text.len()), text.as_bytes()].concat()
}

fn metadata(config: &Value, tokenizer: &Value, tokenizer_config: &Value) -> Option<Vec<Vec<u8>>> {
    let [uint32, int32, float32, boolean, text, array] =
        [4u32, 5, 6, 7, 8, 9].map(u32::to_le_bytes);
    let entry = |key: &str, kind: [u8; 4], value: &[u8]| [&string(key)[..], &kind, value].concat();
    let list = |key, kind: [u8; 4], items: Vec<Vec<u8>>| {
        entry(
            key,
            array,
            &[&kind[..], &size(items.len()), &items.concat()].concat(),
        )
    };
    let whole = |key, name: &str| {
        Some(entry(
            key,
            uint32,
            &(config[name].as_u64()? as u32).to_le_bytes(),
        ))
    };
    let real = |key, name: &str| {
        Some(entry(
            key,
            float32,
            &(config[name].as_f64()? as f32).to_le_bytes(),
        ))
    };
    let mut vocabulary: Vec<_> = tokenizer["model"]["vocab"].as_object()?.iter().collect();
    vocabulary.sort_by_key(|(_, id)| id.as_u64());
    let special = tokenizer["added_tokens"].as_array()?;
    let kind = |token: &str| {
        if special.iter().any(|added| added["content"] == token) {
            3i32
        } else {
            1
        }
    };
    let merges = tokenizer["model"]["merges"]
        .as_array()?
        .iter()
        .map(|merge| merge.as_str().map(string));
    Some(vec![
        entry("general.architecture", text, &string("llama")),
        entry("llama.context_length", uint32, &32_768u32.to_le_bytes()),
        whole("llama.embedding_length", "hidden_size")?,
        whole("llama.block_count", "num_hidden_layers")?,
        whole("llama.feed_forward_length", "intermediate_size")?,
        whole("llama.attention.head_count", "num_attention_heads")?,
        whole("llama.attention.head_count_kv", "num_key_value_heads")?,
        real("llama.rope.freq_base", "rope_theta")?,
        real("llama.attention.layer_norm_rms_epsilon", "rms_norm_eps")?,
        entry("tokenizer.ggml.model", text, &string("gpt2")),
        entry("tokenizer.ggml.pre", text, &string("smollm")),
        list(
            "tokenizer.ggml.tokens",
            text,
            vocabulary.iter().map(|(token, _)| string(token)).collect(),
        ),
        list(
            "tokenizer.ggml.token_type",
            int32,
            vocabulary
                .iter()
                .map(|(token, _)| kind(token).to_le_bytes().into())
                .collect(),
        ),
        list(
            "tokenizer.ggml.merges",
            text,
            merges.collect::<Option<_>>()?,
        ),
        whole("tokenizer.ggml.bos_token_id", "bos_token_id")?,
        whole("tokenizer.ggml.eos_token_id", "eos_token_id")?,
        entry("tokenizer.ggml.add_bos_token", boolean, &[0]),
        entry(
            "tokenizer.chat_template",
            text,
            &string(tokenizer_config["chat_template"].as_str()?),
        ),
    ])
}

/// The number of tensors, their index, and their data, widened from bfloat16 to float32.
fn tensors(safetensors: &[u8], config: &Value) -> Option<(usize, Vec<u8>, Vec<u8>)> {
    let (length, rest) = safetensors.split_first_chunk()?;
    let (header, blob) = rest.split_at_checked(u64::from_le_bytes(*length) as usize)?;
    let header: serde_json::Map<String, Value> = serde_json::from_slice(header).ok()?;
    let head_size =
        (config["hidden_size"].as_u64()? / config["num_attention_heads"].as_u64()?) as usize;
    let (mut count, mut index, mut data) = (0, Vec::new(), Vec::new());
    for (name, tensor) in header.iter().filter(|(name, _)| *name != "__metadata__") {
        let numbers = |key: &str| serde_json::from_value::<Vec<usize>>(tensor[key].clone()).ok();
        let (shape, offsets) = (numbers("shape")?, numbers("data_offsets")?);
        index.extend(string(
            &TENSOR_NAMES
                .iter()
                .fold(name.clone(), |name, (from, to)| name.replace(from, to)),
        ));
        index.extend((shape.len() as u32).to_le_bytes());
        index.extend(shape.iter().rev().flat_map(|extent| size(*extent)));
        index.extend([&0u32.to_le_bytes()[..], &size(data.len())].concat());
        let rows: Vec<_> = blob
            .get(offsets[0]..offsets[1])?
            .chunks(shape.last()? * 2)
            .collect();
        let is_rotary = name.contains("q_proj") || name.contains("k_proj");
        for row in 0..rows.len() {
            // llama.cpp interleaves the two halves of each head.
            let within = row % head_size;
            let source = if is_rotary {
                row - within + within / 2 + within % 2 * head_size / 2
            } else {
                row
            };
            rows[source]
                .chunks(2)
                .for_each(|weight| data.extend_from_slice(&[0, 0, weight[0], weight[1]]));
        }
        data.resize(data.len().next_multiple_of(ALIGNMENT), 0);
        count += 1;
    }
    Some((count, index, data))
}
