//! A user's message, from Codex's input items to the protocol's content blocks.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use crossdex_session::{Body, Error, Result};
use serde_json::{Value, json};

use crate::files::disk::{StoreFiles, read_up_to};

const LARGEST_IMAGE: u64 = 32 << 20;

pub(super) struct Prompt {
    pub blocks: Vec<Value>,
    /// What the history shows.
    pub message: Body,
}

impl Prompt {
    pub fn from_turn(turn: &Value, takes_images: bool, store: &StoreFiles) -> Result<Self> {
        let (mut blocks, mut texts, mut images) = (Vec::new(), Vec::new(), Vec::new());
        for part in turn["input"].as_array().into_iter().flatten() {
            let member = |name| part[name].as_str().unwrap_or_default();
            match member("type") {
                "text" => {
                    blocks.push(json!({ "type": "text", "text": member("text") }));
                    texts.push(member("text"));
                }
                "image" | "localImage" if !takes_images => {
                    return Err(Error::Invalid("this agent takes no images".to_owned()));
                }
                kind @ ("image" | "localImage") => {
                    let url = if kind == "image" {
                        member("url").to_owned()
                    } else {
                        inlined(member("path").as_ref(), store)?
                    };
                    blocks.push(
                        match url
                            .strip_prefix("data:")
                            .and_then(|rest| rest.split_once(";base64,"))
                        {
                            Some((kind, data)) => {
                                json!({ "type": "image", "mimeType": kind, "data": data })
                            }
                            None => json!({ "type": "resource_link", "name": "image", "uri": url }),
                        },
                    );
                    images.push(url);
                }
                "skill" | "mention" => {
                    let uri = url::Url::from_file_path(member("path"))
                        .map_or(member("path").to_owned(), String::from);
                    blocks.push(
                        json!({ "type": "resource_link", "name": member("name"), "uri": uri }),
                    );
                }
                other => {
                    return Err(Error::Invalid(format!(
                        "this agent takes no input of the kind `{other:.40}`"
                    )));
                }
            }
        }
        let (item_id, client_id) = (
            uuid::Uuid::new_v4().to_string(),
            turn["clientUserMessageId"].as_str().map(str::to_owned),
        );
        Ok(Self {
            blocks,
            message: Body::UserMessage {
                item_id,
                text: texts.join("\n"),
                images,
                client_id,
            },
        })
    }
}

/// The older TUI sends a path, which means something if it runs on this machine.
fn inlined(path: &Path, store: &StoreFiles) -> Result<String> {
    let unreadable = |cause| {
        Error::Invalid(format!(
            "the host cannot read the image {}: {cause}",
            path.display()
        ))
    };
    let bytes = store
        .open(path)
        .and_then(|file| read_up_to(file, LARGEST_IMAGE))
        .map_err(unreadable)?;
    Ok(format!(
        "data:{};base64,{}",
        mime_guess::from_path(path).first_or_octet_stream(),
        STANDARD.encode(bytes)
    ))
}
