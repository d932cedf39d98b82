//! The stock Codex on this machine: finding it, its homes, its login and its threads.

pub mod environment;
pub mod foreground;
mod home;
pub mod importing;
pub mod login;
pub mod notes;
pub mod options;
mod program;
mod settings;
pub mod threads;

pub use self::home::CodexHome;
pub use self::program::{Program, TESTED_VERSIONS};
pub use self::settings::PROVIDER;
