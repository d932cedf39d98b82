//! Whoever can tell a person what an agent's request went without.

use crate::origin::Origin;

/// The link from the gateway to an agent's user. It is called on the gateway's thread, so it must not block.
///
/// An agent's thread must not die of one old item, so a demand of its may be given up, but only if
/// somebody hears of that.
pub trait Witness: Send + Sync {
    /// Whether a person will hear what is told of this caller's requests.
    fn watches(&self, origin: &Origin) -> bool;
    /// A demand was given up. These words are not told twice in one thread.
    fn tell_of_loss(&self, origin: &Origin, words: &str);
    /// A step of the agent's work has ended.
    fn note_step(&self, _origin: &Origin, _end: StepEnd) {}
}

/// How the model's part in one step of an agent's work ended.
pub enum StepEnd {
    /// With a whole reply, or with a failure that the agent reports itself.
    Plain,
    /// Its reply was cut or stopped, for this reason.
    Unfinished(String),
    /// Its provider is away, or its allowance is spent until some time.
    Outage {
        reason: String,
        until: Option<std::time::SystemTime>,
    },
}
