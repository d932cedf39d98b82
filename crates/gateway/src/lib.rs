//! The gateway: a provider, its model catalog, and the Responses endpoint in front of it.

mod catalog;
mod client;
mod exchange;
mod facts;
mod gateway;
mod listing;
mod models_file;
mod presets;
mod provider;
mod routes;
mod upstream;

pub use crossdex_translate::{Effort, Quirk, Quirks, Wire};

pub use catalog::Model;
pub use facts::Facts;
pub use gateway::{Gateway, Settings};
pub use listing::ListingError;
pub use models_file::{ModelsFile, ModelsFileError};
pub use presets::{Preset, presets};
pub use provider::{BaseUrl, Provider, is_loopback};
pub use routes::{error_response, router};
