//! One module for each command. `serve` is large enough to stand beside them.

mod adding;
pub mod app_server;
pub mod attach;
pub mod config;
pub mod doctor;
mod first_run;
pub mod inventory;
mod own_agents;
pub mod providers;
pub mod proxy;
pub mod reload;
pub mod run;
pub mod service;
pub mod sessions;
pub mod status;
pub mod stop;
pub mod store;
pub mod task;
pub mod token;
pub mod trigger;
pub mod usage;
