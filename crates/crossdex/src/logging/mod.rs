//! Logs: JSON lines, or readable text on a terminal.

mod file;
mod outlet;

use self::file::LogFile;

use std::fmt::{self, Debug};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::SystemTime;

use crossdex_setup::one_line;
use serde_json::{Map, Value, json};
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Metadata, Subscriber};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::util::SubscriberInitExt;

pub use self::outlet::flush;

const LARGEST_FILE: u64 = 10 << 20;

/// The least grave line that is logged.
#[derive(Clone, Copy)]
pub struct LogLevel(LevelFilter);

impl FromStr for LogLevel {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name.trim().to_lowercase().as_str() {
            "warning" => Ok(LevelFilter::WARN),
            name => name
                .parse()
                .map_err(|_| "the levels are debug, info, warn, error and off"),
        }
        .map(Self)
    }
}

/// How a line of the log is written.
pub enum LogFormat {
    Json,
    Text,
}

/// Starts this process's log.
pub fn start(
    level: Option<LogLevel>,
    format: LogFormat,
    target: impl std::io::Write + Send + 'static,
) {
    outlet::open(target);
    let level = level.map_or(LevelFilter::INFO, |level| level.0);
    let lines = tracing_subscriber::fmt::layer()
        .log_internal_errors(false)
        .event_format(format)
        .with_writer(|| outlet::Outlet);
    // Libraries' own logs stay off: they can hold headers, and so keys.
    let is_wanted = move |source: &Metadata| {
        *source.level() <= level
            && source
                .module_path()
                .is_some_and(|path| path.starts_with("crossdex"))
    };
    tracing_subscriber::registry()
        .with(filter_fn(is_wanted).with_max_level_hint(level))
        .with(lines)
        .init();
}

/// Opens a log in the state folder.
pub fn open_file(path: PathBuf) -> anyhow::Result<LogFile> {
    LogFile::open(path, LARGEST_FILE)
}

impl<S, N> FormatEvent<S, N> for LogFormat
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        _: &FmtContext<'_, S, N>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let timestamp = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        let level = event.metadata().level().as_str().to_lowercase();
        let name = event.metadata().target();
        let mut fields = Fields::default();
        event.record(&mut fields);
        let Fields { message, others } = fields;
        match self {
            Self::Json => {
                let mut line = json!({ "timestamp": timestamp, "level": level, "name": name, "message": message });
                for (key, value) in others {
                    line[key] = value;
                }
                writeln!(writer, "{line}")
            }
            Self::Text => {
                let line = others.iter().fold(
                    format!("{timestamp} {level:5} {name}: {message}"),
                    |line, (key, value)| format!("{line} {key}={value}"),
                );
                writeln!(writer, "{}", one_line(&line))
            }
        }
    }
}

#[derive(Default)]
struct Fields {
    message: String,
    others: Map<String, Value>,
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "message" => value.clone_into(&mut self.message),
            name => drop(self.others.insert(name.to_owned(), value.into())),
        }
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.others.insert(field.name().to_owned(), value.into());
    }
}
