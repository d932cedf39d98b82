//! The rules by which a trigger's executions begin and end. They have no clock and no I/O.

use crossdex_session::{
    Cause, Error, Execution, ExecutionStatus, FiredBy, Limit, Result, Time, TriggerStatus, hint,
};
use crossdex_store::{Book, TextKind};
use uuid::Uuid;

use super::schedule::Timetable;

const MOST_FAILURES_IN_A_ROW: u32 = 3;
const MOST_DELIVERIES_A_MINUTE: u32 = 30;
const MOST_WAITING: usize = 20;
/// A firing that comes later than this was missed.
const GRACE_MS: u64 = 60_000;
const MOST_MISSED_COUNTED: usize = 10_000;
const MINUTE_MS: u64 = 60_000;
const DAY_MS: u64 = 24 * 60 * MINUTE_MS;
const LONGEST_REASON: usize = 2000;
pub(super) const CANCELLED: &str = "it was cancelled";

/// What came of a delivery.
#[derive(Debug, PartialEq)]
pub(crate) enum Delivered {
    /// Now or before, as this execution.
    Taken(Uuid),
    /// It is signed, and is to start nothing.
    PassedOver,
    Unsigned,
    /// These words say which limit it met.
    TooMany(String),
}

/// How an execution ends.
pub(super) enum Ending {
    Succeeded,
    Failed(String),
    /// It failed through no fault of its job's, and so counts towards no pause.
    CalledOff(String),
}

fn add(book: &mut Book, fired_by: FiredBy, now: Time) -> &mut Execution {
    book.trigger.counts.executions += 1;
    let place = book.open.len();
    book.open.push(Execution {
        execution_id: Uuid::new_v4(),
        trigger_id: book.trigger.trigger_id,
        number: book.trigger.counts.executions,
        status: ExecutionStatus::Pending,
        fired_by,
        scheduled_for: None,
        missed: 0,
        sessions: Vec::new(),
        run_id: None,
        waits_for: None,
        is_cancelled: false,
        result: None,
        failure_reason: None,
        created_at: now,
        updated_at: now,
    });
    &mut book.open[place]
}

/// Adds one to a count, which starts again with each period. False if it is at its limit.
fn count(counter: &mut (u64, u32), period: u64, most: Limit) -> bool {
    let so_far = if counter.0 == period { counter.1 } else { 0 };
    let has_room = most.amount().is_none_or(|most| f64::from(so_far) < most);
    *counter = (period, so_far.saturating_add(has_room.into()));
    has_room
}

/// Has a schedule fire next at its first time after now.
pub(super) fn plan(cause: &mut Cause, now: Time) -> Result<()> {
    if let Cause::Cron {
        schedule,
        due,
        planned_at,
    } = cause
    {
        *due = Timetable::of(schedule)?.after(now)?;
        *planned_at = now;
    }
    Ok(())
}

/// Fires a schedule whose next firing was `seen`, unless another node has. One execution stands for all that are due.
pub(super) fn fire_schedule(book: &mut Book, seen: Time, now: Time) -> Result<()> {
    let Cause::Cron { schedule, due, .. } = &book.trigger.cause else {
        return Ok(());
    };
    if *due != seen || book.trigger.status != TriggerStatus::Active {
        return Ok(());
    }
    let timetable = Timetable::of(schedule)?;
    let firings = timetable.from(seen).take_while(|time| *time <= now);
    let mut firings: Vec<_> = firings.take(MOST_MISSED_COUNTED).collect();
    if book.fired_before.is_some() && !firings.is_empty() {
        firings.remove(0);
    }
    plan(&mut book.trigger.cause, now)?;
    let Some(&first) = firings.first() else {
        return Ok(());
    };
    let late = firings
        .iter()
        .filter(|time| now.0 - time.0 >= GRACE_MS)
        .count();
    let is_waiting = |open: &Execution| {
        open.status == ExecutionStatus::Pending && open.fired_by == FiredBy::Schedule
    };
    let (execution, missed) = match book.open.iter().position(is_waiting) {
        Some(place) => (&mut book.open[place], firings.len()),
        None => (add(book, FiredBy::Schedule, now), late),
    };
    execution.scheduled_for.get_or_insert(first);
    execution.missed = execution.missed.saturating_add(missed as u32);
    book.fired = Some(execution.execution_id);
    Ok(())
}

/// Takes a delivery that is signed.
pub(super) fn take_delivery(book: &mut Book, payload: String, now: Time) -> Delivered {
    let waiting = book.open.len();
    let this_minute = &mut book.trigger.counts.of_the_minute;
    match (book.trigger.status, book.fired_before) {
        (TriggerStatus::Deleted, _) => Delivered::Unsigned,
        (TriggerStatus::Paused, _) => Delivered::PassedOver,
        (_, Some(earlier)) => Delivered::Taken(earlier),
        _ if waiting > MOST_WAITING => {
            Delivered::TooMany(format!("{MOST_WAITING} executions are waiting already"))
        }
        _ if !count(
            this_minute,
            now.0 / MINUTE_MS,
            Limit::of(MOST_DELIVERIES_A_MINUTE),
        ) =>
        {
            Delivered::TooMany(format!(
                "a trigger takes at most {MOST_DELIVERIES_A_MINUTE} deliveries a minute"
            ))
        }
        _ => {
            let id = add(book, FiredBy::Webhook, now).execution_id;
            book.texts.push((id, TextKind::Payload, payload));
            book.fired = Some(id);
            Delivered::Taken(id)
        }
    }
}

/// Fires a trigger at its user's word, even if it is paused.
pub(super) fn fire_by_hand(
    book: &mut Book,
    payload: Option<String>,
    now: Time,
) -> Result<Execution> {
    if book.open.len() > MOST_WAITING {
        return Err(Error::Conflict(format!(
            "{MOST_WAITING} executions are waiting already"
        )));
    }
    let execution = add(book, FiredBy::Hand, now).clone();
    let id = execution.execution_id;
    book.texts
        .extend(payload.map(|payload| (id, TextKind::Payload, payload)));
    Ok(execution)
}

/// Lets a pending execution begin, or says which daily limit holds it back. `spent` is today's cost.
pub(super) fn begin(
    book: &mut Book,
    place: usize,
    spent: f64,
    now: Time,
) -> std::result::Result<(), String> {
    let trigger = &mut book.trigger;
    let (limit, flag) = match trigger.daily_cost.amount() {
        Some(most) if spent + 1e-9 >= most => (format!("${most}"), "--daily-cost"),
        _ if !count(
            &mut trigger.counts.of_the_day,
            now.0 / DAY_MS,
            trigger.daily_runs,
        ) =>
        {
            (
                format!("{} runs", trigger.daily_runs.amount().unwrap_or_default()),
                "--daily-runs",
            )
        }
        _ => {
            trigger.counts.was_held_back = false;
            book.open[place].status = ExecutionStatus::Running;
            book.open[place].updated_at = now;
            return Ok(());
        }
    };
    Err(format!(
        "it did not start, since the trigger is at its limit of {limit} a day. That starts again at midnight UTC{}",
        hint(format!(
            "`crossdex trigger limit {} {flag}` changes it",
            trigger.name
        ))
    ))
}

/// Ends an execution. True if the trigger has paused itself for that.
pub(super) fn end(book: &mut Book, place: usize, ending: Ending, now: Time) -> bool {
    let failures = &mut book.trigger.counts.failures_in_a_row;
    let (reason, is_a_fault) = match ending {
        Ending::Succeeded => {
            *failures = 0;
            (None, false)
        }
        Ending::Failed(reason) => (Some(reason), true),
        Ending::CalledOff(reason) => (Some(reason), false),
    };
    *failures = failures.saturating_add(is_a_fault.into());
    let must_pause = is_a_fault
        && *failures >= MOST_FAILURES_IN_A_ROW
        && book.trigger.status == TriggerStatus::Active;
    let failures = *failures;
    let execution = &mut book.open[place];
    execution.status = match reason {
        Some(_) => ExecutionStatus::Failed,
        None => ExecutionStatus::Succeeded,
    };
    execution.failure_reason = reason.map(|reason| format!("{reason:.LONGEST_REASON$}"));
    execution.waits_for = None;
    execution.updated_at = now;
    if must_pause {
        set_aside(book, TriggerStatus::Paused, now);
        book.trigger.pause_reason = Some(format!("{failures} runs in a row have failed"));
    }
    must_pause
}

/// Pauses or deletes a trigger. What waits is dropped, and what runs goes on.
pub(super) fn set_aside(book: &mut Book, status: TriggerStatus, now: Time) {
    book.trigger.status = status;
    book.trigger.updated_at = now;
    let word = if status == TriggerStatus::Paused {
        "paused"
    } else {
        "deleted"
    };
    for place in 0..book.open.len() {
        let open = &book.open[place];
        let is_wanted = open.fired_by == FiredBy::Hand && status == TriggerStatus::Paused;
        if open.status == ExecutionStatus::Pending && !is_wanted {
            end(
                book,
                place,
                Ending::CalledOff(format!("the trigger was {word} before it started")),
                now,
            );
        }
    }
}

/// Lets a paused trigger fire again. Nothing makes up for the pause.
pub(super) fn resume(book: &mut Book, now: Time) -> Result<()> {
    if book.trigger.status == TriggerStatus::Paused {
        book.trigger.status = TriggerStatus::Active;
        book.trigger.pause_reason = None;
        book.trigger.counts.failures_in_a_row = 0;
        plan(&mut book.trigger.cause, now)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use crossdex_session::{Schedule, Trigger};

    use super::*;

    const HOUR_MS: u64 = 60 * MINUTE_MS;

    /// That of an hourly schedule that was added at the start of time.
    fn book() -> Book {
        let schedule = Schedule {
            cron_expr: "0 * * * *".to_owned(),
            timezone: "UTC".to_owned(),
        };
        Book::of(Trigger {
            trigger_id: Uuid::nil(),
            name: "hourly".to_owned(),
            cause: Cause::Cron {
                schedule,
                due: Time(HOUR_MS),
                planned_at: Time(0),
            },
            status: TriggerStatus::Active,
            pause_reason: None,
            slack_url: None,
            daily_cost: Limit::of(10),
            daily_runs: Limit::of(2),
            by: String::new(),
            home: None,
            agent_kind: String::new(),
            created_at: Time(0),
            updated_at: Time(0),
            counts: Default::default(),
        })
    }

    fn due(book: &Book) -> Time {
        match book.trigger.cause {
            Cause::Cron { due, .. } => due,
            Cause::Webhook(_) => unreachable!(),
        }
    }

    fn fire(book: &mut Book, now: u64) -> Vec<u32> {
        fire_schedule(book, due(book), Time(now)).unwrap();
        book.open.iter().map(|open| open.missed).collect()
    }

    #[test]
    fn one_execution_makes_up_for_all_that_were_missed_or_had_to_wait() {
        let mut book = book();
        assert_eq!(fire(&mut book, HOUR_MS + 900), [0]);
        fire_schedule(&mut book, Time(HOUR_MS), Time(HOUR_MS + 950)).unwrap();
        assert_eq!(book.open.len(), 1, "another node saw the same firing");
        begin(&mut book, 0, 0.0, Time(HOUR_MS)).unwrap();
        assert_eq!(fire(&mut book, 5 * HOUR_MS + HOUR_MS / 2), [0, 4]);
        assert_eq!(fire(&mut book, 6 * HOUR_MS), [0, 5]);
        assert_eq!(due(&book), Time(7 * HOUR_MS));
    }

    #[test]
    fn a_clock_that_was_far_ahead_neither_stops_a_schedule_nor_fires_it_twice() {
        let mut book = book();
        fire(&mut book, 900 * DAY_MS);
        book.open.clear();
        assert!(fire(&mut book, HOUR_MS / 2).is_empty());
        assert_eq!(due(&book), Time(HOUR_MS));
        book.fired_before = Some(Uuid::nil());
        assert!(fire(&mut book, HOUR_MS).is_empty());
        assert_eq!(due(&book), Time(2 * HOUR_MS));
    }

    #[test]
    fn failures_in_a_row_pause_it_and_limits_and_cancels_do_not() {
        let mut book = book();
        let now = Time(DAY_MS);
        for _ in 0..8 {
            take_delivery(&mut book, String::new(), now);
        }
        let failed = || Ending::Failed("red".to_owned());
        let endings = [
            failed(),
            Ending::Succeeded,
            failed(),
            Ending::CalledOff(String::new()),
            failed(),
            failed(),
        ];
        let paused: Vec<_> = endings
            .into_iter()
            .enumerate()
            .map(|(place, ending)| end(&mut book, place, ending, now))
            .collect();
        assert_eq!(paused, [false, false, false, false, false, true]);
        assert!(book.open.iter().all(|open| !open.is_open()));
        assert_eq!(
            take_delivery(&mut book, String::new(), now),
            Delivered::PassedOver
        );
        resume(&mut book, now).unwrap();
        assert_eq!(due(&book), Time(DAY_MS + HOUR_MS));
    }

    #[test]
    fn each_limit_holds_for_its_period() {
        let mut book = book();
        let mut taken = |now| {
            book.open.clear();
            matches!(
                take_delivery(&mut book, String::new(), Time(now)),
                Delivered::Taken(_)
            )
        };
        assert_eq!((0..40).filter(|_| taken(5)).count(), 30);
        assert!(taken(MINUTE_MS));
        assert!(
            begin(&mut book, 0, 10.0, Time(0))
                .unwrap_err()
                .contains("$10 a day")
        );
        let begun = [0, 1, 2, DAY_MS].map(|now| begin(&mut book, 0, 9.0, Time(now)).is_ok());
        assert_eq!(begun, [true, true, false, true]);
    }
}
