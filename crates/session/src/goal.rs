//! A goal: an objective that the host keeps an agent at, turn after turn, as a job.

use serde::{Deserialize, Serialize};

use crate::{Activity, Error, Happening, Job, LimitKind, Result, SessionRecord, Stage, Time};

const LONGEST_OBJECTIVE: usize = 4000;

/// A session's goal. It is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Goal {
    pub objective: String,
    pub status: GoalStatus,
    pub token_budget: Option<u64>,
    pub tokens_used: u64,
    pub seconds_used: u64,
    pub created_at: Time,
    pub updated_at: Time,
    /// The session's tokens when it was set.
    pub tokens_before: u64,
    /// The turns that the host has begun for it, since its user last set it going.
    pub turns: u32,
    /// How many of the last turns called no tool.
    pub idle_turns: u32,
    /// The name of the token that set it going.
    pub by: Option<String>,
}

/// How a goal stands, in Codex's words.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum GoalStatus {
    #[default]
    Active,
    Paused,
    Blocked,
    UsageLimited,
    BudgetLimited,
    Complete,
}

/// A change to a session's goal. What it leaves out stays.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GoalChange {
    pub objective: Option<String>,
    pub status: Option<GoalStatus>,
    /// Zero lifts it.
    pub token_budget: Option<u64>,
    /// Drop the goal.
    pub clear: bool,
    /// The name of the sender's token. The host fills it in.
    pub by: Option<String>,
}

impl Goal {
    /// The last line of an answer that says the goal is reached.
    pub const REACHED: &str = "GOAL: COMPLETE";
    /// That of one which says that only its user can help.
    pub const BLOCKED: &str = "GOAL: BLOCKED";

    /// What the agent is told at the start of each turn for it.
    pub fn message(&self) -> String {
        let verb = if self.turns == 0 { "Work" } else { "Go on" };
        format!(
            "{verb} towards this goal: {}\n\nOnce you have checked that all of it is reached, end your answer with the line `{}`. \
             If you cannot go on without the user, say why and end with the line `{}`. Otherwise you will get another turn.",
            self.objective,
            Self::REACHED,
            Self::BLOCKED
        )
    }
}

impl SessionRecord {
    /// Its goal, if the host is at work on that.
    pub fn active_goal(&self) -> Option<&Goal> {
        self.goal
            .as_ref()
            .filter(|goal| goal.status == GoalStatus::Active)
    }

    /// Changes its goal. `tokens` are those that it has used, and `job` is for a session that is no job yet.
    pub fn change_goal(&mut self, change: GoalChange, tokens: u64, job: Job) -> Result<()> {
        let was_active = self.active_goal().is_some();
        self.goal = match change.clear {
            true => None,
            false => Some(self.changed_goal(change, tokens)?),
        };
        if self.active_goal().is_some() {
            self.pursue_goal(job);
        } else if self.job.take_if(|job| job.is_for_a_goal).is_none() && was_active {
            self.step(Happening::Cancelled);
        }
        Ok(())
    }

    fn changed_goal(&self, change: GoalChange, tokens: u64) -> Result<Goal> {
        let now = Time::now();
        let objective = change.objective.as_deref().map(str::trim);
        let mut goal = match (&self.goal, objective) {
            (_, Some(text)) if !(1..=LONGEST_OBJECTIVE).contains(&text.chars().count()) => {
                return Err(Error::Invalid(format!(
                    "a goal has 1 to {LONGEST_OBJECTIVE} characters"
                )));
            }
            (Some(goal), text) if text.is_none_or(|text| text == goal.objective) => goal.clone(),
            (_, Some(text)) => Goal {
                objective: text.to_owned(),
                created_at: now,
                tokens_before: tokens,
                ..Goal::default()
            },
            (_, None) => return Err(Error::NotFound(format!("{} has no goal", self.name))),
        };
        let status = change
            .status
            .or(objective.map(|_| GoalStatus::Active))
            .unwrap_or(goal.status);
        if status == GoalStatus::Active && goal.status != status {
            goal.turns = 0;
            goal.idle_turns = 0;
        }
        goal.status = status;
        goal.token_budget = change
            .token_budget
            .or(goal.token_budget)
            .filter(|most| *most > 0);
        if status == GoalStatus::Active
            && goal
                .token_budget
                .is_some_and(|most| goal.tokens_used >= most)
        {
            goal.status = GoalStatus::BudgetLimited;
        }
        goal.updated_at = now;
        goal.by = change.by;
        Ok(goal)
    }

    /// Has its job under way. One that is so already hears of the goal after its turn.
    fn pursue_goal(&mut self, mut job: Job) {
        if self.job.is_none() {
            job.is_for_a_goal = true;
            job.attempt.message = Some(String::new());
            if self.activity != Activity::Idle {
                job.stage = Stage::Running;
            }
            self.job = Some(job);
        }
        if let Some(job) = self.job.as_mut().filter(|job| job.stage.has_ended()) {
            job.retries_used = 0;
            job.rejected = None;
            self.go_on_with_goal();
        }
    }

    /// Has the host begin another turn for its goal.
    pub fn go_on_with_goal(&mut self) {
        if let Some(goal) = &mut self.goal {
            let message = goal.message();
            goal.turns += 1;
            self.step(Happening::GoOn(message));
        }
    }

    /// Gives an active goal the status that the end of its job stands for.
    pub(crate) fn settle_goal(&mut self) {
        let is_over_budget = self
            .limit_reached
            .as_ref()
            .is_some_and(|limit| limit.kind == LimitKind::GoalBudget);
        let goal = self.goal.as_mut();
        let Some(goal) = goal.filter(|goal| goal.status == GoalStatus::Active) else {
            return;
        };
        goal.status = match self.job.as_ref().map(|job| &job.stage) {
            Some(stage) if !stage.has_ended() => return,
            Some(Stage::Done | Stage::Merged) => GoalStatus::Complete,
            Some(Stage::Failed { .. }) => GoalStatus::Blocked,
            Some(Stage::Limit { .. }) if is_over_budget => GoalStatus::BudgetLimited,
            Some(Stage::Limit { .. }) => GoalStatus::UsageLimited,
            _ => GoalStatus::Paused,
        };
        goal.updated_at = Time::now();
    }
}
