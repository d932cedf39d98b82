//! Jobs, from the request to their end.
//!
//! `starting` makes their sessions, and `queue` gives each its place. A `driver` then does what the job's
//! stage asks for, and tells the job's life what happened. All that it must know after a kill is in the store.

mod driver;
mod order;
mod planning;
mod queue;
mod review;
mod starting;

pub(crate) use self::order::of_its_programs;
pub(crate) use self::planning::session_ids;
pub(crate) use self::queue::Queue;
pub(crate) use self::starting::Starter;
