//! Finding a request that a provider takes, after it has refused one.
//!
//! The `learner` asks the quirk table, then what the refusal points at (`reading`, `suspects`), and
//! then tries ever `plainer` requests. A cure whose request `fates` would refuse is never tried.

mod cure;
mod learner;
mod lesson;
mod plainer;
mod reading;
mod suspects;

pub use self::cure::Cure;
pub use self::learner::Learner;
pub use self::lesson::{Lesson, Scope};
