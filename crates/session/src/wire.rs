//! How times and native frames are spelled in the host API.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The host API answers under both.
pub const PREFIXES: [&str; 2] = ["/v2/harness-runtime", "/v2/agents"];

/// Milliseconds since 1970, written as RFC 3339.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub u64);

impl Time {
    /// The present time.
    pub fn now() -> Self {
        SystemTime::now().into()
    }

    /// The day in UTC, as in 2026-12-26.
    pub fn day(self) -> String {
        format!("{:.10}", self.to_string())
    }

    /// Whole seconds since 1970.
    pub fn seconds(self) -> u64 {
        self.0 / 1000
    }
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        Self(
            time.duration_since(UNIX_EPOCH)
                .unwrap_or_default()
                .as_millis() as u64,
        )
    }
}

impl fmt::Display for Time {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(self.0)).fmt(formatter)
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        humantime::parse_rfc3339(&String::deserialize(deserializer)?)
            .map(Self::from)
            .map_err(D::Error::custom)
    }
}

/// Exactly one frame of an agent's own protocol, written as base64.
#[derive(Clone, Debug, PartialEq)]
pub struct Frame(pub Arc<str>);

impl From<String> for Frame {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl Serialize for Frame {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&STANDARD.encode(&*self.0))
    }
}

impl<'de> Deserialize<'de> for Frame {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = STANDARD
            .decode(String::deserialize(deserializer)?)
            .map_err(|_| D::Error::custom("source_raw is not base64"))?;
        String::from_utf8(bytes)
            .map(Self::from)
            .map_err(D::Error::custom)
    }
}

/// Codex demands that a thread id be a UUID.
pub type SessionId = uuid::Uuid;
