//! A workspace's direct routes: upload and download.

use std::fs::File;
use std::io::{self, Cursor};

use axum::Json;
use axum::body::Body as Stream;
use axum::extract::{Path, State};
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::http::{HeaderMap, Uri};
use axum::response::{IntoResponse, Response};
use crossdex_session::{Error, SessionId};
use futures_util::StreamExt;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_util::io::ReaderStream;

use super::requests::{Hosted, Outcome, query, session_id};
use crate::host::Host;
use crate::workspace::files::{LARGEST_TRANSFER, Workspace, digest, too_large};

pub(super) const OCTETS: &str = "application/octet-stream";
/// Before the digest that ends a direct download.
const FOOTER: &str = "DOWSSHA1";

/// A file or a folder in a workspace, as a request names it.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct FileTarget {
    pub path: String,
    #[serde(alias = "as_archive")]
    pub is_archive: bool,
}

/// A copy that later changes to the workspace leave alone.
pub(super) struct Copy {
    pub file: File,
    pub size: u64,
    pub sha256: String,
    /// What an archive lacks.
    pub left_out: Vec<String>,
}

pub(super) async fn in_workspace<T: Send + 'static>(
    host: &Host,
    id: SessionId,
    work: impl FnOnce(&Workspace) -> io::Result<T> + Send + 'static,
) -> Outcome<T> {
    let stored = host.store().logs.load(id).await?;
    host.router.check_home(&stored)?;
    let root = stored.session.workspace;
    let store = host.node.store_files.clone();
    Ok(
        tokio::task::spawn_blocking(move || work(&Workspace::open(&root, store)?))
            .await
            .map_err(io::Error::other)??,
    )
}

/// It has no name, so it goes with its last handle.
pub(super) fn scratch_file(host: &Host) -> io::Result<File> {
    tempfile::tempfile_in(host.lifecycle.managed.state_folder())
}

/// Returns the size and the digest, which must be each of the `expected` ones.
pub(super) async fn put(
    host: &Host,
    id: SessionId,
    place: FileTarget,
    mut file: File,
    expected: Vec<String>,
) -> Outcome<(u64, String)> {
    in_workspace(host, id, move |workspace| {
        let (size, sha256) = digest(&mut file)?;
        if expected
            .iter()
            .any(|expected| !expected.is_empty() && !expected.trim().eq_ignore_ascii_case(&sha256))
        {
            return Err(io::Error::new(
                io::ErrorKind::InvalidData,
                "the content does not have the SHA-256 that was given",
            ));
        }
        workspace
            .put(&place.path, file, place.is_archive)
            .map(|()| (size, sha256))
    })
    .await
}

pub(super) async fn copy(host: &Host, id: SessionId, place: FileTarget) -> Outcome<Copy> {
    let mut file = scratch_file(host)?;
    in_workspace(host, id, move |workspace| {
        let left_out = workspace.get(&place.path, place.is_archive, &mut file)?;
        let left_out = left_out
            .iter()
            .map(|path| path.display().to_string())
            .collect();
        digest(&mut file).map(|(size, sha256)| Copy {
            file,
            size,
            sha256,
            left_out,
        })
    })
    .await
}

pub(super) async fn upload(
    State(host): Hosted,
    Path(id): Path<String>,
    uri: Uri,
    headers: HeaderMap,
    body: Stream,
) -> Outcome<Json<Value>> {
    let id = session_id(&id)?;
    let place: FileTarget = query(&uri)?;
    let announced = headers
        .get(CONTENT_LENGTH)
        .and_then(|length| length.to_str().ok()?.parse().ok());
    if announced > Some(LARGEST_TRANSFER) {
        return Err(too_large().into());
    }
    let mut file = tokio::fs::File::from_std(scratch_file(&host)?);
    let mut size = 0;
    let mut chunks = body.into_data_stream();
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|_| Error::Invalid("the upload was cut short".to_owned()))?;
        size += chunk.len() as u64;
        if size > LARGEST_TRANSFER {
            return Err(too_large().into());
        }
        file.write_all(&chunk).await?;
    }
    file.flush().await?;
    let expected = headers
        .get("x-content-sha256")
        .map(|digest| String::from_utf8_lossy(digest.as_bytes()).into_owned());
    let (size, _) = put(
        &host,
        id,
        place.clone(),
        file.into_std().await,
        expected.into_iter().collect(),
    )
    .await?;
    Ok(Json(json!({ "path": place.path, "bytes_written": size })))
}

pub(super) async fn download(
    State(host): Hosted,
    Path(id): Path<String>,
    uri: Uri,
) -> Outcome<Response> {
    let place: FileTarget = query(&uri)?;
    let Copy {
        file,
        size,
        sha256,
        left_out,
    } = copy(&host, session_id(&id)?, place.clone()).await?;
    let footer = format!("{FOOTER}{sha256}\n");
    let standard = [
        (CONTENT_TYPE, OCTETS.to_owned()),
        (CONTENT_LENGTH, (size + footer.len() as u64).to_string()),
    ];
    let own = [
        ("x-workspace-is-archive", place.is_archive.to_string()),
        ("x-workspace-size-bytes", size.to_string()),
        ("x-workspace-left-out", left_out.len().to_string()),
    ];
    let content = tokio::fs::File::from_std(file).chain(Cursor::new(footer));
    Ok((
        standard,
        own,
        Stream::from_stream(ReaderStream::new(content)),
    )
        .into_response())
}
