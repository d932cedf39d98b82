//! What earlier replies showed about a model's bills, for calls that end before their own counts come.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crossdex_translate::Usage;

/// Clients choose the names of models and threads.
const MOST_KEPT: usize = 4096;
/// In tokens a second. A reply that came at once says nothing of a model's pace.
const FASTEST_PACE: f64 = 300.0;

/// By the names of models in the accounts.
#[derive(Default)]
pub(crate) struct Precedents(Mutex<Known>);

#[derive(Default)]
struct Known {
    models: HashMap<String, Habits>,
    /// The size of the last prompt, by model and thread.
    prompts: HashMap<(String, String), u64>,
    /// The tier without a rate that a model's replies come on by themselves.
    unrated_tiers: HashMap<String, String>,
}

#[derive(Clone, Copy, Default)]
struct Habits {
    uses_a_cache: bool,
    /// The tokens a second of its last reply, if that reply reasoned.
    reasoning_pace: f64,
    longest_reply: u64,
}

impl Precedents {
    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes in a whole reply that its provider counted.
    pub(crate) fn note(&self, model: &str, thread: Option<&str>, usage: &Usage, took: Duration) {
        let mut known = self.known();
        if known.models.len() >= MOST_KEPT {
            known.models.clear();
        }
        if known.prompts.len() >= MOST_KEPT {
            known.prompts.clear();
        }
        let habits = known.models.entry(model.to_owned()).or_default();
        habits.uses_a_cache |= usage.cached > 0 || usage.cache_written > 0;
        habits.longest_reply = habits.longest_reply.max(usage.output);
        habits.reasoning_pace = match usage.reasoning {
            0 => 0.0,
            _ => (usage.output as f64 / took.as_secs_f64()).min(FASTEST_PACE),
        };
        if let Some(thread) = thread {
            known
                .prompts
                .insert((model.to_owned(), thread.to_owned()), usage.input);
        }
    }

    /// How much of a thread's next prompt is likely to come from a cache.
    pub(crate) fn cached_prompt(&self, model: &str, thread: Option<&str>) -> u64 {
        let known = self.known();
        match (known.models.get(model), thread) {
            (Some(habits), Some(thread)) if habits.uses_a_cache => {
                let last = known.prompts.get(&(model.to_owned(), thread.to_owned()));
                last.copied().unwrap_or(0)
            }
            _ => 0,
        }
    }

    /// What a model that reasons is likely to have written in this time, shown or not.
    /// A provider may also just be stuck, so it is at most the model's longest reply so far.
    pub(crate) fn output_in(&self, model: &str, time: Duration) -> u64 {
        let habits = self.known().models.get(model).copied().unwrap_or_default();
        ((habits.reasoning_pace * time.as_secs_f64()) as u64).min(habits.longest_reply)
    }

    pub(crate) fn unrated_tier(&self, model: &str) -> Option<String> {
        self.known().unrated_tiers.get(model).cloned()
    }

    pub(crate) fn note_unrated_tier(&self, model: &str, tier: Option<String>) {
        let tiers = &mut self.known().unrated_tiers;
        match tier {
            Some(tier) if tiers.len() < MOST_KEPT => tiers.insert(model.to_owned(), tier),
            _ => tiers.remove(model),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reply_that_broke_off_is_judged_by_the_earlier_ones() {
        let (precedents, seconds) = (Precedents::default(), Duration::from_secs);
        let first = Usage {
            input: 5000,
            output: 1000,
            reasoning: 800,
            ..Usage::default()
        };
        precedents.note("m", Some("one"), &first, seconds(20));
        assert_eq!(precedents.cached_prompt("m", Some("one")), 0);
        assert_eq!(precedents.output_in("m", seconds(4)), 200);
        assert_eq!(precedents.output_in("m", seconds(600)), 1000);
        assert_eq!(precedents.output_in("other", seconds(4)), 0);

        let second = Usage {
            input: 7000,
            cached: 5000,
            output: 10,
            ..Usage::default()
        };
        precedents.note("m", Some("one"), &second, seconds(1));
        assert_eq!(precedents.cached_prompt("m", Some("one")), 7000);
        assert_eq!(precedents.cached_prompt("m", Some("two")), 0);
        assert_eq!(precedents.output_in("m", seconds(4)), 0);
    }
}
