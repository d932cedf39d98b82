//! How one agent and model did in a race.

use crate::dollars;

/// The sums over its jobs that have ended.
#[derive(Default)]
pub struct Score {
    pub jobs: usize,
    passed: usize,
    cost: f64,
    has_unknown_cost: bool,
    seconds: f64,
}

impl Score {
    /// Counts one more job.
    pub fn add(&mut self, has_passed: bool, cost: Option<f64>, seconds: f64) {
        self.jobs += 1;
        self.passed += usize::from(has_passed);
        self.cost += cost.unwrap_or_default();
        self.has_unknown_cost |= cost.is_none();
        self.seconds += seconds;
    }

    fn for_one(&self, sum: f64) -> f64 {
        sum / self.jobs.max(1) as f64
    }

    /// As in "3 of 4 (75%)".
    pub fn pass_rate(&self) -> String {
        let percent = self.for_one(self.passed as f64 * 100.0);
        format!("{} of {} ({percent:.0}%)", self.passed, self.jobs)
    }

    /// The mean cost, in words.
    pub fn cost_a_job(&self) -> String {
        if self.has_unknown_cost {
            "unknown".to_owned()
        } else {
            dollars(self.for_one(self.cost))
        }
    }

    /// The mean time.
    pub fn seconds_a_job(&self) -> f64 {
        self.for_one(self.seconds)
    }
}
