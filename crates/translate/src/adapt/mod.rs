//! Finding a request that a provider takes, after it has refused one.
//!
//! The `learner` asks the quirk table, then what the refusal points at (`reading`, `suspects`), and
//! then tries ever `plainer` requests.

mod cure;
mod learner;
mod plainer;
mod reading;
mod suspects;

pub use self::cure::{Cure, Lesson};
pub use self::learner::Learner;
