//! Staged transfers. Their parts travel without the token, to a URL whose ticket is good for that
//! one transfer.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use axum::Json;
use axum::body::Body as Stream;
use axum::extract::{FromRef, Path, State};
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use crossdex_session::{Error, PREFIXES, SessionId, Time};
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use super::address::Address;
use super::files::{self, FileTarget, OCTETS};
use super::requests::{Body, Outcome, parse, session_id};
use super::stdin::Stdins;
use crate::host::Host;
use crate::workspace::files::{LARGEST_TRANSFER, too_large};

pub(super) const PART_SIZE: u64 = 16 << 20;
const READ_SIZE: u64 = 256 << 10;
const LIFETIME: Duration = Duration::from_secs(3600);
/// Each holds a file open until it ends.
const MOST_OPEN: usize = 64;

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum Direction {
    Upload,
    Download,
}

/// How far a transfer has come.
#[derive(Clone, PartialEq, Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
enum Status {
    Pending,
    InProgress,
    Completed {
        size_bytes: u64,
        bytes_written: u64,
        sha256: String,
    },
    Failed {
        error_message: String,
    },
}

impl Status {
    fn completed(size: u64, sha256: String) -> Self {
        Self::Completed {
            size_bytes: size,
            bytes_written: size,
            sha256,
        }
    }
}

/// What a client is told of a transfer.
#[derive(Serialize)]
pub(super) struct Report {
    transfer_id: String,
    direction: Direction,
    #[serde(flatten)]
    status: Status,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    left_out: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    download_url: Option<String>,
}

/// The answer to a new transfer.
#[derive(Serialize)]
pub(super) struct Begun {
    #[serde(flatten)]
    report: Report,
    upload_id: String,
    part_size: u64,
    expires_at: Time,
}

/// The answer to a cancel.
#[derive(Serialize)]
pub(super) struct Cancelled {
    #[serde(flatten)]
    report: Report,
    aborted: bool,
}

#[derive(Serialize)]
pub(super) struct PartUrls {
    part_urls: Vec<PartUrl>,
}

#[derive(Serialize)]
struct PartUrl {
    part_number: u64,
    upload_url: String,
}

#[derive(Deserialize)]
struct NewTransfer {
    direction: Direction,
    path: String,
    #[serde(default)]
    is_archive: bool,
    #[serde(default)]
    as_archive: bool,
    size_bytes: Option<u64>,
    sha256: Option<String>,
}

/// An upload or a download in parts, staged in a file of its own.
struct Transfer {
    session: SessionId,
    ticket: String,
    direction: Direction,
    place: FileTarget,
    began: SystemTime,
    /// `None` once nothing more can be put or fetched.
    file: Option<Arc<File>>,
    part_sizes: BTreeMap<u64, u64>,
    size: Option<u64>,
    sha256: Option<String>,
    status: Status,
    left_out: Vec<String>,
}

#[derive(Default)]
pub(super) struct Transfers(Mutex<HashMap<String, Transfer>>);

/// The state of all routes. Only these need more of it than the host.
#[derive(Clone)]
pub(super) struct ApiState {
    pub host: Arc<Host>,
    pub transfers: Arc<Transfers>,
    pub stdins: Arc<Stdins>,
    pub address: Address,
}

impl FromRef<ApiState> for Arc<Host> {
    fn from_ref(api: &ApiState) -> Self {
        api.host.clone()
    }
}

type OfTransfer = Path<(String, String)>;

fn unknown() -> Error {
    Error::NotFound("there is no such transfer; it may have expired".to_owned())
}

impl Transfers {
    fn all(&self) -> MutexGuard<'_, HashMap<String, Transfer>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with<T>(
        &self,
        (session, id): &(String, String),
        work: impl FnOnce(&mut Transfer) -> Outcome<T>,
    ) -> Outcome<T> {
        let session = session_id(session)?;
        work(
            self.all()
                .get_mut(id)
                .filter(|transfer| transfer.session == session)
                .ok_or_else(unknown)?,
        )
    }

    fn by_ticket<T>(
        &self,
        ticket: &str,
        direction: Direction,
        work: impl FnOnce(&mut Transfer, Arc<File>) -> T,
    ) -> Outcome<T> {
        let mut all = self.all();
        let transfer = all
            .values_mut()
            .find(|transfer| transfer.ticket == ticket && transfer.direction == direction);
        let (file, transfer) = transfer
            .and_then(|transfer| Some((transfer.file.clone()?, transfer)))
            .ok_or_else(unknown)?;
        Ok(work(transfer, file))
    }

    /// The oldest download gives way, as clients do not say when they have fetched one.
    fn add(self: &Arc<Self>, id: &str, transfer: Transfer) -> Outcome<()> {
        let mut all = self.all();
        if all
            .values()
            .filter(|transfer| transfer.file.is_some())
            .count()
            >= MOST_OPEN
        {
            let downloads = all
                .values_mut()
                .filter(|other| other.direction == Direction::Download && other.file.is_some());
            let full = || {
                Error::Conflict(format!(
                    "{MOST_OPEN} uploads are open; commit or cancel some"
                ))
            };
            downloads
                .min_by_key(|other| other.began)
                .ok_or_else(full)?
                .file = None;
        }
        all.insert(id.to_owned(), transfer);
        let transfers = self.clone();
        let id = id.to_owned();
        tokio::spawn(async move {
            tokio::time::sleep(LIFETIME).await;
            transfers.all().remove(&id);
        });
        Ok(())
    }
}

impl Transfer {
    fn url(&self, api: &ApiState, headers: &HeaderMap) -> String {
        format!(
            "{}{}/tickets/{}",
            api.address.base(headers),
            PREFIXES[0],
            self.ticket
        )
    }

    fn report(&self, id: &str) -> Report {
        Report {
            transfer_id: id.to_owned(),
            direction: self.direction,
            status: self.status.clone(),
            left_out: self.left_out.clone(),
            download_url: None,
        }
    }

    /// The size, if the parts make one whole file.
    fn assembled(&self) -> Outcome<u64> {
        let count = self.part_sizes.len() as u64;
        let size = self.part_sizes.values().sum();
        let is_whole = self
            .part_sizes
            .iter()
            .all(|(part, length)| *part == count || (*part < count && *length == PART_SIZE));
        if is_whole && self.size.is_none_or(|announced| announced == size) {
            return Ok(size);
        }
        Err(Error::Invalid(format!(
            "parts are missing or short; each but the last must be {PART_SIZE} bytes"
        ))
        .into())
    }
}

pub(super) async fn create(
    State(api): State<ApiState>,
    Path(session): Path<String>,
    body: Body,
) -> Outcome<Json<Begun>> {
    let session = session_id(&session)?;
    let NewTransfer {
        direction,
        path,
        is_archive,
        as_archive,
        size_bytes,
        sha256,
    } = parse(body)?;
    let place = FileTarget {
        path: path.clone(),
        is_archive: is_archive || as_archive,
    };
    let (file, size, sha256, status, left_out) = match direction {
        Direction::Upload if size_bytes > Some(LARGEST_TRANSFER) => return Err(too_large().into()),
        Direction::Upload => {
            files::in_workspace(&api.host, session, move |workspace| {
                workspace.relative(&path)
            })
            .await?;
            (
                files::scratch_file(&api.host)?,
                size_bytes,
                sha256,
                Status::Pending,
                Vec::new(),
            )
        }
        Direction::Download => {
            let copy = files::copy(&api.host, session, place.clone()).await?;
            (
                copy.file,
                Some(copy.size),
                None,
                Status::completed(copy.size, copy.sha256),
                copy.left_out,
            )
        }
    };
    let [id, ticket] = [(); 2].map(|()| uuid::Uuid::new_v4().to_string());
    let began = SystemTime::now();
    let file = Some(Arc::new(file));
    let part_sizes = BTreeMap::new();
    let transfer = Transfer {
        session,
        ticket,
        direction,
        place,
        began,
        file,
        part_sizes,
        size,
        sha256,
        status,
        left_out,
    };
    let begun = Begun {
        report: transfer.report(&id),
        upload_id: id.clone(),
        part_size: PART_SIZE,
        expires_at: Time::from(began + LIFETIME),
    };
    api.transfers.add(&id, transfer).map(|()| Json(begun))
}

pub(super) async fn show(
    State(api): State<ApiState>,
    Path(path): OfTransfer,
    headers: HeaderMap,
) -> Outcome<Json<Report>> {
    api.transfers.with(&path, |transfer| {
        let mut report = transfer.report(&path.1);
        if transfer.direction == Direction::Download {
            report.download_url = Some(transfer.url(&api, &headers));
        }
        Ok(Json(report))
    })
}

pub(super) async fn part_urls(
    State(api): State<ApiState>,
    Path(path): OfTransfer,
    headers: HeaderMap,
    body: Body,
) -> Outcome<Json<PartUrls>> {
    #[derive(Deserialize)]
    struct Parts {
        part_numbers: Vec<u64>,
    }
    let parts = parse::<Parts>(body)?.part_numbers;
    parts
        .iter()
        .try_for_each(|part| offset_of(*part).map(drop))?;
    let url = api
        .transfers
        .with(&path, |transfer| Ok(transfer.url(&api, &headers)))?;
    let part_url = |part_number| PartUrl {
        part_number,
        upload_url: format!("{url}/{part_number}"),
    };
    Ok(Json(PartUrls {
        part_urls: parts.into_iter().map(part_url).collect(),
    }))
}

fn offset_of(part: u64) -> Outcome<u64> {
    let offset = part
        .checked_sub(1)
        .ok_or_else(|| Error::Invalid("parts are numbered from 1".to_owned()))?;
    Ok(offset
        .checked_mul(PART_SIZE)
        .filter(|offset| *offset < LARGEST_TRANSFER)
        .ok_or_else(too_large)?)
}

pub(super) async fn put_part(
    State(api): State<ApiState>,
    Path((ticket, part)): Path<(String, u64)>,
    body: Stream,
) -> Outcome<StatusCode> {
    let offset = offset_of(part)?;
    let file = api
        .transfers
        .by_ticket(&ticket, Direction::Upload, |_, file| file)?;
    let room = PART_SIZE.min(LARGEST_TRANSFER - offset);
    let oversized = |_| {
        io::Error::new(
            io::ErrorKind::FileTooLarge,
            format!("this part was cut short, or is over {room} bytes"),
        )
    };
    let bytes = axum::body::to_bytes(body, room as usize)
        .await
        .map_err(oversized)?;
    let length = bytes.len() as u64;
    tokio::task::spawn_blocking(move || file.write_all_at(&bytes, offset))
        .await
        .map_err(io::Error::other)??;
    api.transfers
        .by_ticket(&ticket, Direction::Upload, |transfer, _| {
            transfer.part_sizes.insert(part, length)
        })?;
    Ok(StatusCode::OK)
}

pub(super) async fn commit(
    State(api): State<ApiState>,
    Path(path): OfTransfer,
    body: Body,
) -> Outcome<Json<Report>> {
    #[derive(Deserialize)]
    struct Commit {
        sha256: Option<String>,
    }
    let given = parse::<Commit>(body)?.sha256;
    let ready = api.transfers.with(&path, |transfer| {
        match (&transfer.status, transfer.file.as_ref()) {
            (Status::Pending, Some(file)) => {
                file.set_len(transfer.assembled()?)?;
                let expected = transfer.sha256.iter().chain(&given).cloned().collect();
                let ready = (
                    transfer.session,
                    transfer.place.clone(),
                    file.try_clone()?,
                    expected,
                );
                transfer.status = Status::InProgress;
                transfer.file = None;
                Ok(Some(ready))
            }
            _ => Ok(None),
        }
    })?;
    let outcome = match ready {
        Some((session, place, file, expected)) => {
            Some(files::put(&api.host, session, place, file, expected).await)
        }
        None => None,
    };
    api.transfers.with(&path, |transfer| {
        match outcome {
            Some(Ok((size, sha256))) => {
                transfer.status = Status::completed(size, sha256);
            }
            Some(Err(refusal)) => {
                transfer.status = Status::Failed {
                    error_message: refusal.1.clone(),
                };
                return Err(refusal);
            }
            None => {}
        }
        Ok(Json(transfer.report(&path.1)))
    })
}

pub(super) async fn cancel(
    State(api): State<ApiState>,
    Path(path): OfTransfer,
) -> Outcome<Json<Cancelled>> {
    api.transfers.with(&path, |transfer| {
        transfer.file = None;
        let aborted = transfer.status == Status::Pending;
        if aborted {
            transfer.status = Status::Failed {
                error_message: "cancelled".to_owned(),
            };
        }
        Ok(Json(Cancelled {
            report: transfer.report(&path.1),
            aborted,
        }))
    })
}

pub(super) async fn fetch(
    State(api): State<ApiState>,
    Path(ticket): Path<String>,
) -> Outcome<Response> {
    let (file, size) =
        api.transfers
            .by_ticket(&ticket, Direction::Download, |transfer, file| {
                (file, transfer.size.unwrap_or(0))
            })?;
    // By position, since two fetches may share the file.
    let chunks = stream::iter((0..size).step_by(READ_SIZE as usize)).then(move |offset| {
        let file = file.clone();
        let mut chunk = vec![0; READ_SIZE.min(size - offset) as usize];
        async move {
            tokio::task::spawn_blocking(move || {
                file.read_exact_at(&mut chunk, offset).map(|()| chunk)
            })
            .await?
        }
    });
    Ok((
        [
            (CONTENT_TYPE, OCTETS.to_owned()),
            (CONTENT_LENGTH, size.to_string()),
        ],
        Stream::from_stream(chunks),
    )
        .into_response())
}
