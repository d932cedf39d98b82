//! Ports, TLS, tokens and guards. Every token of a reply passes through `connections`, so this
//! crate is built for speed.

pub mod access;
mod connections;
mod errors;
mod guard;
mod lane;
pub mod outbound;
pub mod port;
mod site;
mod socket;
pub mod tls;
pub mod token;

pub use connections::Connections;
pub use errors::Refusal;
pub use guard::{Area, Guard, Open, Routes, unauthorized};
pub use lane::on_runtime;
pub use site::{Site, is_loopback};
