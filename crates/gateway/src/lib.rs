//! The gateway: one request's trip from a client to a provider and back.
//!
//! `http` takes it in and starts an `exchange`, which asks `providers` where it goes and hands
//! `meter` its record.

mod assist;
mod billing;
mod catalog;
mod conversations;
mod exchange;
mod gateway;
mod http;
mod masking;
mod meter;
mod origin;
mod precedents;
mod providers;
mod routing;
pub mod thread;
mod witness;

pub use catalog::entries::CatalogModel;
pub use catalog::facts::Facts;
pub use catalog::models_file::{ModelsFile, ModelsFileError};
pub use catalog::price::{Price, Pricing};
pub use crossdex_translate::{Change, Class, Cure, Effort, Failure, Quirk, Quirks, Toolset, Wire};
pub use exchange::ask;

pub use assist::search::{SearchEngine, SearchService, SearchSettings};
pub use assist::vision::VisionSettings;
pub use catalog::table::{self, ModelTable};
pub use conversations::{ANY_NAME, ThreadNotes};
pub use gateway::Gateway;
pub use http::errors::{error_response, in_clients_shape};
pub use http::router;
pub use masking::can_be_masked;
pub use meter::{IntendedCall, Record, Recorder, RequestEnd};
pub use origin::Origin;
pub use providers::backend::Backend;
pub use providers::base_url::{BaseUrl, is_loopback};
pub use providers::key::{Key, KeyCommand};
pub use providers::lessons::config_lines;
pub use providers::listing::ListingError;
pub use providers::presets::{Cloud, Preset, presets};
pub use providers::provider::Lister;
pub use providers::provider::Provider;
pub use routing::{GatewaySettings, Pin, Route, Routing};
pub use witness::{StepEnd, Witness};
