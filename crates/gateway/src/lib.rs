//! The gateway: providers, their model catalog, and the Responses endpoint in front of them.

mod attempt;
mod backend;
mod body;
mod catalog;
mod client;
mod deadline;
mod dump;
mod exchange;
mod facts;
mod gateway;
mod listing;
mod meter;
mod models_file;
mod pacing;
mod presets;
mod price;
mod provider;
mod routes;
mod routing;
mod threads;
mod upstream;
mod websocket;

pub use crossdex_translate::{Class, Effort, Failure, Quirk, Quirks, Wire};

pub use backend::Backend;
pub use catalog::Model;
pub use facts::Facts;
pub use gateway::{Gateway, Settings};
pub use listing::ListingError;
pub use meter::{Ending, Origin, Record, Recorder};
pub use models_file::{ModelsFile, ModelsFileError};
pub use pacing::rest_if_busy;
pub use presets::{Preset, presets};
pub use price::Price;
pub use provider::{BaseUrl, Provider, is_loopback};
pub use routes::{error_response, router};
pub use routing::{Pin, Route, Routing};
pub use threads::ThreadNotes;
