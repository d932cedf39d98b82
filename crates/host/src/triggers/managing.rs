//! What clients do with a trigger that exists: reading, firing, cancelling and deleting.

use std::time::Duration;

use axum::http::HeaderMap;
use crossdex_session::{
    Cause, Error, Execution, ExecutionStatus, PageWish, Result, Rotated, SessionId, ShownExecution,
    ShownTrigger, State, Time, Trigger, TriggerKind, TriggerStatus, Webhook,
};
use crossdex_store::{Book, StoredTrigger, TextKind};
use uuid::Uuid;

use super::firing::{self, CANCELLED, Delivered, Ending};
use super::{Triggers, payload, signature, view};

pub(crate) const LARGEST_DELIVERY: usize = 512 << 10;
const LONGEST_OUTPUT: usize = 64 << 10;
const USUAL_GRACE_SECONDS: u64 = 300;
const LONGEST_GRACE_SECONDS: u64 = 3600;
const TIME_TO_CANCEL: Duration = Duration::from_secs(30);
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(50);

pub(super) fn check_is_live(trigger: &Trigger) -> Result<()> {
    if trigger.status == TriggerStatus::Deleted {
        return Err(Error::NotFound(format!(
            "there is no trigger {}",
            trigger.trigger_id
        )));
    }
    Ok(())
}

/// As much of an answer as is kept. It is one sign longer than is shown, if it is cut.
pub(super) fn output_of(answer: &str) -> String {
    answer.chars().take(LONGEST_OUTPUT + 1).collect()
}

impl Triggers {
    pub(super) async fn live(&self, id: Uuid) -> Result<StoredTrigger> {
        let stored = self.rows().load(id).await?;
        check_is_live(&stored.trigger).map(|()| stored)
    }

    /// One trigger. `base` is the address at which the client has reached the host.
    pub async fn show(&self, id: Uuid, base: &str) -> Result<ShownTrigger> {
        Ok(view::shown(self.live(id).await?, base))
    }

    /// The one that has started this session, or is bound to it.
    pub async fn of_session(&self, id: SessionId, base: &str) -> Result<ShownTrigger> {
        let stored = self.rows().of_session(id).await?;
        let missing = || Error::NotFound(format!("no trigger has the session {id}"));
        Ok(view::shown(stored.ok_or_else(missing)?, base))
    }

    /// A page of triggers, and the next one's token.
    pub async fn list(
        &self,
        page: &PageWish,
        kind: Option<TriggerKind>,
        status: Option<TriggerStatus>,
        base: &str,
    ) -> Result<(Vec<ShownTrigger>, String)> {
        let mut all = self.rows().list(page, kind, status).await?;
        let next = page.cut(&mut all, |stored| stored.number);
        let mut shown: Vec<_> = all
            .into_iter()
            .map(|stored| view::shown(stored, base))
            .collect();
        self.note_approvals(
            shown
                .iter_mut()
                .flat_map(|trigger| &mut trigger.last_execution)
                .collect(),
        )
        .await;
        Ok((shown, next))
    }

    /// Says so of each execution whose job waits for its user.
    async fn note_approvals(&self, executions: Vec<&mut Execution>) {
        for execution in executions {
            let Some(id) = execution.waits_for else {
                continue;
            };
            if self
                .host
                .store()
                .logs
                .load(id)
                .await
                .is_ok_and(|stored| stored.session.state() == State::NeedsApproval)
            {
                execution.result = Some(State::NeedsApproval.word().to_owned());
            }
        }
    }

    /// Deletes a trigger with its secrets. Its history and its sessions stay.
    pub async fn delete(&self, id: Uuid) -> Result<()> {
        let target = view::redacted(self.live(id).await?.target);
        let delete = |book: &mut Book| {
            firing::set_aside(book, TriggerStatus::Deleted, Time::now());
            book.target = Some(target);
            book.trigger.slack_url = None;
            if let Cause::Webhook(webhook) = &mut book.trigger.cause {
                webhook.secret.clear();
                webhook.previous = None;
            }
            Ok(())
        };
        self.change(id, Vec::new(), delete).await?;
        // So that no earlier copy of its rows is left in the write-ahead log.
        let _ = self.host.store().give_space_back().await;
        Ok(())
    }

    /// Gives a webhook a new secret. The old one works for so many seconds more.
    pub async fn rotate(&self, id: Uuid, grace: Option<u64>) -> Result<Rotated> {
        let grace = grace.unwrap_or(USUAL_GRACE_SECONDS);
        if grace > LONGEST_GRACE_SECONDS {
            return Err(Error::Invalid(format!(
                "the old secret may work for at most {LONGEST_GRACE_SECONDS} seconds more"
            )));
        }
        let secret = signature::new_secret()?;
        let rotate = move |book: &mut Book| {
            check_is_live(&book.trigger)?;
            let Cause::Webhook(webhook) = &mut book.trigger.cause else {
                return Err(Error::Conflict("a schedule has no secret".to_owned()));
            };
            let until = (grace > 0).then(|| Time(Time::now().0 + grace * 1000));
            let old = std::mem::replace(&mut webhook.secret, secret.clone());
            webhook.previous = until.map(|until| (old, until));
            Ok(Rotated {
                webhook_secret: secret,
                previous_secret_expires_at: until,
                previous_secret_revoked: until.is_none().then_some(true),
            })
        };
        self.change(id, Vec::new(), rotate).await
    }

    /// Takes a delivery from anybody. All that is no signed delivery to a webhook gets the same answer.
    pub(crate) async fn deliver(
        &self,
        id: Uuid,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Result<Delivered> {
        let trigger = self.rows().record(id).await?;
        let webhook = match trigger.filter(|trigger| trigger.status != TriggerStatus::Deleted) {
            Some(Trigger {
                cause: Cause::Webhook(webhook),
                ..
            }) => webhook,
            // It is checked all the same, and no signature fits.
            _ => Webhook {
                provider: Default::default(),
                secret: signature::new_secret()?,
                previous: None,
                when: Default::default(),
            },
        };
        let Some(keys) = signature::keys_of(&webhook, headers, body, Time::now()) else {
            return Ok(Delivered::Unsigned);
        };
        // GitHub sends one as a webhook is set up.
        let is_a_ping = headers
            .get("x-github-event")
            .is_some_and(|event| event == "ping");
        if is_a_ping || !payload::is_wanted(&webhook.when, body) {
            let count = |book: &mut Book| {
                book.trigger.counts.passed_over += 1;
                Ok(Delivered::PassedOver)
            };
            return self.change(id, Vec::new(), count).await;
        }
        let payload = String::from_utf8_lossy(body).into_owned();
        let take = |book: &mut Book| Ok(firing::take_delivery(book, payload, Time::now()));
        self.change(id, keys, take).await
    }

    /// Fires a trigger now.
    pub async fn run(&self, id: Uuid, payload: Option<String>) -> Result<ShownExecution> {
        let fire = |book: &mut Book| {
            check_is_live(&book.trigger)?;
            if let (Some(text), Cause::Webhook(webhook)) = (&payload, &book.trigger.cause)
                && !payload::is_wanted(&webhook.when, text.as_bytes())
            {
                return Err(Error::Invalid("that payload does not meet the trigger's conditions, so its delivery would be passed over".to_owned()));
            }
            match (&payload, book.trigger.kind()) {
                (Some(_), TriggerKind::Cron) => {
                    Err(Error::Invalid("a schedule takes no payload".to_owned()))
                }
                (Some(text), _) if text.len() > LARGEST_DELIVERY => Err(Error::Invalid(format!(
                    "a payload may be at most {} KiB",
                    LARGEST_DELIVERY >> 10
                ))),
                _ => firing::fire_by_hand(book, payload, Time::now()),
            }
        };
        Ok(self.change(id, Vec::new(), fire).await?.into())
    }

    /// A page of a trigger's executions, and the next one's token.
    pub async fn executions(
        &self,
        id: Uuid,
        page: &PageWish,
        status: Option<ExecutionStatus>,
    ) -> Result<(Vec<ShownExecution>, String)> {
        let mut all = self.rows().executions(id, page, status).await?;
        self.note_approvals(all.iter_mut().collect()).await;
        if all.is_empty() {
            self.rows().load(id).await?;
        }
        let next = page.cut(&mut all, |execution| execution.number);
        Ok((all.into_iter().map(Into::into).collect(), next))
    }

    /// One execution, with its texts.
    pub async fn execution(&self, trigger: Uuid, id: Uuid) -> Result<ShownExecution> {
        let execution = self.rows().execution(trigger, id).await?;
        let output = self
            .rows()
            .text(id, TextKind::Output)
            .await?
            .unwrap_or_default();
        let shown: String = output.chars().take(LONGEST_OUTPUT).collect();
        Ok(ShownExecution {
            payload: self.rows().text(id, TextKind::Payload).await?,
            output_truncated: Some(shown.len() < output.len()),
            output_text: Some(shown),
            ..execution.into()
        })
    }

    /// Notes why a result did not reach Slack, or that it did.
    pub async fn note_slacks_answer(&self, id: Uuid, failure: Option<String>) -> Result<()> {
        let note = |book: &mut Book| {
            book.trigger.counts.slack_failure = failure;
            Ok(())
        };
        self.rows().change(id, Vec::new(), note).await
    }

    /// Cancels an execution, and waits until its jobs have stopped. With `force` it then ends although no node could stop them.
    pub async fn cancel(&self, trigger: Uuid, id: Uuid, force: bool) -> Result<ShownExecution> {
        let execution = self.rows().execution(trigger, id).await?;
        let call_off = |book: &mut Book, place| {
            firing::end(
                book,
                place,
                Ending::CalledOff(CANCELLED.to_owned()),
                Time::now(),
            );
        };
        let ask = move |book: &mut Book, place: usize| {
            book.open[place].is_cancelled = true;
            book.open[place].waits_for = None;
            if book.open[place].status == ExecutionStatus::Pending {
                call_off(book, place);
            }
        };
        self.change_execution(&execution, ask).await?;
        let ended = async {
            while self
                .rows()
                .execution(trigger, id)
                .await
                .is_ok_and(|now| now.is_open())
            {
                tokio::time::sleep(LOOK_AGAIN_AFTER).await;
            }
        };
        if tokio::time::timeout(TIME_TO_CANCEL, ended).await.is_err() {
            if !force {
                let reason = "its job has not stopped yet, and its node may be away; it is cancelled as soon as it can be, and `force` ends the execution now";
                return Err(Error::Conflict(reason.to_owned()));
            }
            self.change_execution(&execution, call_off).await?;
        }
        self.execution(trigger, id).await
    }
}
