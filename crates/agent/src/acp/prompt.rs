//! A user's message, from Codex's input items to the protocol's content blocks.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use crossdex_session::codex::TurnParams;
use crossdex_session::{Body, Error, Result};
use serde_json::value::RawValue;

use super::outgoing::PromptBlock;
use crate::files::disk::{StoreFiles, read_up_to};

const LARGEST_IMAGE: u64 = 32 << 20;

pub(super) struct Prompt {
    /// Each a [`PromptBlock`], already written out.
    pub blocks: Vec<Box<RawValue>>,
    /// What the history shows.
    pub message: Body,
}

impl Prompt {
    /// Makes ACP's prompt of a turn's input.
    pub fn from_turn(turn: &TurnParams, takes_images: bool, store: &StoreFiles) -> Result<Self> {
        let mut blocks = Vec::new();
        let mut texts = Vec::new();
        let mut images = Vec::new();
        for part in turn.input.iter().cloned() {
            match part.r#type.as_str() {
                "text" => {
                    let text = part.text.unwrap_or_default();
                    texts.push(text.clone());
                    blocks.push(PromptBlock::Text { text });
                }
                "image" | "localImage" if !takes_images => {
                    return Err(Error::Invalid("this agent takes no images".to_owned()));
                }
                kind @ ("image" | "localImage") => {
                    let url = match kind {
                        "image" => part.url.unwrap_or_default(),
                        _ => inlined(part.path.as_ref(), store)?,
                    };
                    blocks.push(image_block(&url));
                    images.push(url);
                }
                "skill" | "mention" => {
                    let uri = url::Url::from_file_path(&part.path).map_or(part.path, String::from);
                    blocks.push(PromptBlock::ResourceLink {
                        name: part.name,
                        uri,
                    });
                }
                other => {
                    return Err(Error::Invalid(format!(
                        "this agent takes no input of the kind `{other:.40}`"
                    )));
                }
            }
        }
        let message = Body::UserMessage {
            item_id: uuid::Uuid::new_v4().to_string(),
            text: texts.join("\n"),
            images,
            client_id: turn.client_user_message_id.clone(),
        };
        let blocks = blocks
            .iter()
            .map(PromptBlock::written)
            .collect::<Result<_>>()?;
        Ok(Self { blocks, message })
    }
}

fn image_block(url: &str) -> PromptBlock {
    let inline = url.strip_prefix("data:");
    match inline.and_then(|rest| rest.split_once(";base64,")) {
        Some((mime_type, data)) => PromptBlock::Image {
            mime_type: mime_type.to_owned(),
            data: data.to_owned(),
        },
        None => PromptBlock::ResourceLink {
            name: "image".to_owned(),
            uri: url.to_owned(),
        },
    }
}

/// Reads an image into a data URL. An SDK may send only a path, which means something if it runs on this machine.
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
