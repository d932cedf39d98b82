//! A remote host's triggers.

use crossdex_session::{
    Added, NewTrigger, Result, Rotated, ShownExecution, ShownTrigger, TriggerChange,
};
use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use serde_json::json;
use uuid::Uuid;

use crate::client::Remote;
use crate::link::Repeat::{Freely, Never};

impl Remote {
    fn on_trigger(&self, method: Method, id: Uuid, path: &[&str]) -> RequestBuilder {
        self.link
            .request(method, &[&["triggers", &id.to_string()], path].concat())
    }

    /// All of them, the newest first.
    pub async fn triggers(&self) -> Result<Vec<ShownTrigger>> {
        #[derive(Deserialize)]
        struct Page {
            triggers: Vec<ShownTrigger>,
            next_page_token: String,
        }
        let mut all = Vec::new();
        let mut token = String::new();
        loop {
            let request = self.link.request(Method::GET, &["triggers"]);
            let request = request.query(&[("page_size", "200"), ("page_token", &token)]);
            let page: Page = self.link.fetch(request, Freely, "").await?;
            all.extend(page.triggers);
            token = page.next_page_token;
            if token.is_empty() {
                return Ok(all);
            }
        }
    }

    pub async fn add_trigger(&self, asked: &NewTrigger) -> Result<Added> {
        let request = self.link.request(Method::POST, &["triggers"]);
        self.link.fetch(request.json(asked), Never, "").await
    }

    pub async fn change_trigger(&self, id: Uuid, change: &TriggerChange) -> Result<ShownTrigger> {
        let request = self.on_trigger(Method::PATCH, id, &[]);
        self.link
            .fetch(request.json(change), Freely, "/trigger")
            .await
    }

    pub async fn delete_trigger(&self, id: Uuid) -> Result<()> {
        self.link
            .send(self.on_trigger(Method::DELETE, id, &[]), Never)
            .await
            .map(drop)
    }

    /// Gives a webhook a new secret. The old one works for so many seconds more.
    pub async fn rotate_secret(&self, id: Uuid, grace: Option<u64>) -> Result<Rotated> {
        let request = self.on_trigger(Method::POST, id, &["rotate-secret"]);
        self.link
            .fetch(request.query(&[("grace_period_seconds", grace)]), Never, "")
            .await
    }

    /// Fires a trigger now.
    pub async fn run_trigger(&self, id: Uuid, payload: Option<String>) -> Result<ShownExecution> {
        let request = self.on_trigger(Method::POST, id, &["executions"]);
        self.link
            .fetch(
                request.json(&json!({ "payload": payload })),
                Never,
                "/execution",
            )
            .await
    }

    /// So many of a trigger's last executions, the newest first.
    pub async fn executions(&self, id: Uuid, most: u64) -> Result<Vec<ShownExecution>> {
        let request = self.on_trigger(Method::GET, id, &["executions"]);
        self.link
            .fetch(request.query(&[("page_size", most)]), Freely, "/executions")
            .await
    }

    pub async fn cancel_execution(
        &self,
        id: Uuid,
        execution: Uuid,
        force: bool,
    ) -> Result<ShownExecution> {
        let request = self.on_trigger(
            Method::POST,
            id,
            &["executions", &execution.to_string(), "cancel"],
        );
        self.link
            .fetch(request.query(&[("force", force)]), Freely, "/execution")
            .await
    }
}
