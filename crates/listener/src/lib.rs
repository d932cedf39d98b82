//! Accepting and serving HTTP connections. Every token passes through here, so it is a crate that is built for speed.

mod connections;
mod socket;

pub use connections::{Connections, Refuse};
pub use socket::Tether;
