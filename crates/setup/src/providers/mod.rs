//! From flags, variables and the config file to the providers that the gateway gets.

mod clouds;
pub mod fallbacks;
mod flags;
mod key;
pub mod preflight;
mod provider;
pub mod selection;
pub mod table;

pub use self::flags::{ProviderArguments, Wanted};
mod assist;
pub mod discovery;
pub mod editing;
mod slot;
pub mod stored_keys;
pub use self::slot::GatewaySlot;
