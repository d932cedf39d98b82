//! Goals. After each turn the agent's last line says whether one is reached, and a check may then refute that.

use crossdex_session::{
    Content, Error, Goal, GoalChange, GoalStatus, Happening, Job, LimitKind, LimitReached, Result,
    SessionRecord, Tip, Turn,
};
use crossdex_work::job_of_project;

use super::Lifecycle;
use crate::sessions::node::Node;
use crate::sessions::supervisor::Supervisor;

/// Then its user must say that it is to go on.
const MOST_TURNS: u32 = 25;
const MOST_IDLE_TURNS: u32 = 3;
const USUAL_RETRIES: u32 = 3;

async fn tokens_of(node: &Node, session: &SessionRecord) -> Result<u64> {
    let total = node.view(session.clone()).await?.usage.total;
    Ok(total
        .input_tokens
        .saturating_sub(total.cached_input_tokens)
        .saturating_add(total.output_tokens))
}

impl Lifecycle {
    /// Sets, pauses or drops a session's goal.
    pub(crate) async fn change_goal(
        &self,
        supervisor: &Supervisor,
        change: GoalChange,
    ) -> Result<()> {
        let session = supervisor.session().await?;
        if session.has_not_begun() {
            return Err(Error::Conflict(format!(
                "{} has not begun its task",
                session.name
            )));
        }
        let (project, defaults) = job_of_project(session.project())?;
        let mut job = Job::default();
        job.plan.retries = USUAL_RETRIES;
        if (self.is_trusted)(project) {
            job.plan.check = defaults.check.filter(|check| !check.is_empty());
            job.plan.retries = defaults.retries.unwrap_or(USUAL_RETRIES);
        } else if change.objective.is_some()
            && session.job.is_none()
            && defaults.check.is_some_and(|check| !check.is_empty())
        {
            return Err(Error::Invalid(format!(
                "the goal would count as reached without the project's check, since {}",
                crossdex_work::not_trusted(project)
            )));
        }
        let tokens = tokens_of(&self.node, &session).await?;
        let _next = supervisor.call_off_deeds().await;
        supervisor
            .log
            .write(|tip| tip.session.change_goal(change, tokens, job))
            .await?;
        self.node.jobs_changed.notify_one();
        Ok(())
    }

    /// Judges the turn that has just ended. False if a goal is not reached by it, and the job has then moved on.
    pub(crate) async fn may_have_reached_its_goal(
        &self,
        supervisor: &Supervisor,
        session: &SessionRecord,
    ) -> Result<bool> {
        if session.active_goal().is_none() {
            return Ok(true);
        }
        let turn = self.node.last_turn(session.session_id).await?;
        let tokens = tokens_of(&self.node, session).await?;
        supervisor
            .log
            .write(|tip| Ok(judge(tip, turn.as_ref(), tokens)))
            .await
    }
}

/// The answer before its last line, if that line is this one.
fn before_the_line<'a>(answer: &'a str, line: &str) -> Option<&'a str> {
    let answer =
        answer.trim_end_matches(|sign: char| sign.is_whitespace() || "*_`.!".contains(sign));
    let (before, last) = answer.rsplit_once('\n').unwrap_or(("", answer));
    let letters = |text: &str| {
        text.to_uppercase()
            .replace(|sign: char| !sign.is_alphanumeric(), "")
    };
    (letters(last) == letters(line)).then_some(before.trim())
}

fn judge(tip: &mut Tip, turn: Option<&Turn>, tokens: u64) -> bool {
    let session = &mut tip.session;
    let Some(goal) = session
        .goal
        .as_mut()
        .filter(|goal| goal.status == GoalStatus::Active)
    else {
        return true;
    };
    let has_acted = turn.is_some_and(|turn| {
        turn.items
            .iter()
            .any(|item| matches!(item.content, Content::Tool(_)))
    });
    goal.idle_turns = if has_acted || goal.turns == 0 {
        0
    } else {
        goal.idle_turns + 1
    };
    goal.tokens_used = tokens.saturating_sub(goal.tokens_before);
    if let Some(Turn {
        started_at,
        ended_at: Some(ended_at),
        ..
    }) = turn
    {
        goal.seconds_used += ended_at
            .0
            .saturating_sub((*started_at).max(goal.created_at).0)
            .div_ceil(1000);
    }
    // An agent that has not been told of this goal speaks of another.
    let answer = turn
        .and_then(Turn::answer)
        .filter(|_| goal.turns > 0)
        .unwrap_or_default();
    if before_the_line(answer, Goal::REACHED).is_some() {
        return true;
    }
    let stopped = |reason: String| Happening::Broke(format!("{reason}; `/goal resume` goes on"));
    let happening = match (before_the_line(answer, Goal::BLOCKED), goal.token_budget) {
        (Some(reason), _) => stopped(format!(
            "the agent cannot reach the goal by itself ({reason:.500})"
        )),
        (_, Some(most)) if goal.tokens_used >= most => {
            let limit = LimitReached::new(LimitKind::GoalBudget, most as f64, &session.name);
            Happening::AtALimit(session.limit_reached.insert(limit).message.clone())
        }
        _ if goal.idle_turns >= MOST_IDLE_TURNS => stopped(format!(
            "the agent only talked for {MOST_IDLE_TURNS} turns, and did not say that the goal is reached"
        )),
        _ if goal.turns >= MOST_TURNS => {
            stopped(format!("the goal is not reached after {MOST_TURNS} turns"))
        }
        _ => {
            session.go_on_with_goal();
            return false;
        }
    };
    session.step(happening);
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_last_line_by_itself_says_that_a_goal_is_reached() {
        let says_so = |answer| before_the_line(answer, Goal::REACHED).is_some();
        assert!(says_so("Done.\r\n\r\n**Goal:** complete.\r\n") && says_so("`GOAL: COMPLETE`"));
        assert!(
            !says_so("I will end with GOAL: COMPLETE")
                && !says_so("GOAL: COMPLETE\nbut one test fails")
        );
    }
}
