//! From flags, variables and the config file to the providers that the gateway gets.

mod flags;
pub mod preflight;
mod provider;
pub mod selection;

pub use self::flags::{ProviderArguments, Wanted};
