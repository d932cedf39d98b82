//! Starting the stock Codex: finding it, its private homes, and putting it on our gateway.

pub mod environment;
pub mod foreground;
mod home;
pub mod importing;
mod launch;
pub mod login;
pub mod notes;
pub mod options;
mod passes;
mod private_gateway;
mod program;
mod settings;
pub mod threads;

pub use self::home::CodexHome;
pub use self::launch::Launch;
pub use self::private_gateway::PrivateGateway;
pub use self::program::{Program, TESTED_VERSIONS};
pub use self::settings::PROVIDER;
