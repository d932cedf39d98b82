//! Unpacking compressed requests, within one bound on memory for all of them.
//!
//! A few bytes may unpack to hundreds of megabytes, so a request is measured first, and is kept only
//! once there is room for it. It holds that room for as long as its bytes live.

use std::io::{self, Read};
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::LARGEST_BODY;

/// Up to this size a request is unpacked only once, and does not wait behind larger ones.
const LARGEST_ORDINARY: usize = 16 << 20;
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// Room in bytes, for ordinary requests and for larger ones.
static ORDINARY: Semaphore = Semaphore::const_new(LARGEST_BODY);
static LARGE: Semaphore = Semaphore::const_new(LARGEST_BODY);
/// Each decoder has a window of its own, of up to 128 MiB.
static DECODERS: Semaphore = Semaphore::const_new(2);

#[derive(Clone, Copy)]
pub(super) enum Compression {
    Gzip,
    Zstd,
}

pub(super) enum Trouble {
    TooLarge,
    NoRoom,
    Broken(io::Error),
}

/// A request's bytes, with the room that they take.
struct Unpacked {
    bytes: Vec<u8>,
    _room: SemaphorePermit<'static>,
}

impl AsRef<[u8]> for Unpacked {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// What the first reading of a request gave.
enum Measured {
    Kept(Unpacked),
    Size(usize),
}

impl Compression {
    pub async fn unpack(self, packed: Bytes) -> Result<Bytes, Trouble> {
        let size = match self.decode(packed.clone(), measure).await? {
            Measured::Kept(unpacked) => return Ok(Bytes::from_owner(unpacked)),
            Measured::Size(size) if size > LARGEST_BODY => return Err(Trouble::TooLarge),
            Measured::Size(size) => size,
        };
        let pool = if size <= LARGEST_ORDINARY {
            &ORDINARY
        } else {
            &LARGE
        };
        let room = wait_for(pool, size).await?;
        let fill = move |reader: &mut dyn Read| {
            let mut bytes = vec![0; size];
            reader.read_exact(&mut bytes)?;
            Ok(Unpacked { bytes, _room: room })
        };
        self.decode(packed, fill).await.map(Bytes::from_owner)
    }

    /// Runs `read` on another thread. The decoder counts until that ends, even if the client has left.
    async fn decode<T: Send + 'static>(
        self,
        packed: Bytes,
        read: impl FnOnce(&mut dyn Read) -> io::Result<T> + Send + 'static,
    ) -> Result<T, Trouble> {
        let decoder = wait_for(&DECODERS, 1).await?;
        let reading = tokio::task::spawn_blocking(move || {
            let _decoder = decoder;
            match self {
                Self::Gzip => read(&mut flate2::bufread::MultiGzDecoder::new(&packed[..])),
                Self::Zstd => read(&mut zstd::Decoder::with_buffer(&packed[..])?),
            }
        });
        reading
            .await
            .unwrap_or_else(|error| Err(error.into()))
            .map_err(Trouble::Broken)
    }
}

async fn wait_for(
    pool: &'static Semaphore,
    amount: usize,
) -> Result<SemaphorePermit<'static>, Trouble> {
    let amount = u32::try_from(amount).map_err(|_| Trouble::TooLarge)?;
    match tokio::time::timeout(LONGEST_WAIT, pool.acquire_many(amount)).await {
        Ok(Ok(permit)) => Ok(permit),
        _ => Err(Trouble::NoRoom),
    }
}

/// Keeps an ordinary request if there is room now. Otherwise it counts, to one byte past the limit.
fn measure(reader: &mut dyn Read) -> io::Result<Measured> {
    let mut reader = reader.take(LARGEST_BODY as u64 + 1);
    let mut bytes = Vec::new();
    let start = reader
        .by_ref()
        .take(LARGEST_ORDINARY as u64 + 1)
        .read_to_end(&mut bytes)?;
    if start <= LARGEST_ORDINARY
        && let Ok(room) = ORDINARY.try_acquire_many(start as u32)
    {
        bytes.shrink_to_fit();
        return Ok(Measured::Kept(Unpacked { bytes, _room: room }));
    }
    drop(bytes);
    let rest = io::copy(&mut reader, &mut io::sink())?;
    Ok(Measured::Size(start + rest as usize))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn large_request_waits_for_room_and_an_ordinary_one_does_not() {
        let unpack = |mebibytes| {
            let packed = zstd::encode_all(&vec![b' '; 1 << 20][..], 1).unwrap();
            async move {
                Compression::Zstd
                    .unpack(packed.repeat(mebibytes).into())
                    .await
                    .ok()
                    .unwrap()
            }
        };
        let first = unpack(150).await;
        let second = tokio::spawn(unpack(150));
        // One that waits has taken all the room that was left.
        while LARGE.available_permits() > 0 {
            assert!(!second.is_finished());
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        assert_eq!(unpack(1).await.len(), 1 << 20);
        assert!(!second.is_finished());
        drop(first);
        assert_eq!(second.await.unwrap().len(), 150 << 20);
        assert_eq!(LARGE.available_permits(), LARGEST_BODY);
    }
}
