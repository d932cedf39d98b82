//! What joins the gateway to agents and to the host: the private port, the command lines that put an
//! agent on it, and the ledger of what they spend.

pub mod agents;
mod launch;
mod losses;
mod passes;
mod private_gateway;
pub mod usage;

pub use launch::Launch;
pub use losses::SessionLogs;
pub use private_gateway::PrivateGateway;
