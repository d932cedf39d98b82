//! Requests that the gateway makes itself. Each is an exchange of its own, with its own usage row.

use std::sync::{Arc, Mutex, PoisonError};

use crossdex_translate::{Class, Failure};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use super::Exchange;
use super::admit::invalid;
use super::asker::{Asker, ErrandRoute};
use super::trip::Trip;
use crate::assist::{Errand, ErrandReply, Principal};
use crate::gateway::Gateway;
use crate::meter::Meter;
use crate::origin::Origin;

/// The whole response of the very model that the request names.
pub async fn ask(
    gateway: &Arc<Gateway>,
    origin: Origin,
    request: &Value,
) -> Result<Value, Failure> {
    ask_as(gateway, Asker::probe(origin), request).await
}

async fn ask_as(gateway: &Arc<Gateway>, asker: Asker, request: &Value) -> Result<Value, Failure> {
    let mut exchange = Exchange::start(gateway, request.to_string().into(), asker).await?;
    let mut response: Value = serde_json::from_str(&exchange.whole().await?).unwrap_or_default();
    // The ChatGPT plan does not repeat the items in its closing event.
    if let Some((_, items)) = exchange
        .reply
        .continuation()
        .filter(|_| response.is_object())
    {
        response["output"] = json!(items);
    }
    Ok(response)
}

impl Principal for Trip {
    fn run(&self, errand: Errand) -> BoxFuture<'_, Result<ErrandReply, Failure>> {
        run(self, errand).boxed()
    }

    fn meter(&self) -> Meter {
        let mut meter = Meter::start(self.gateway.recorder(), self.asker.origin.clone());
        meter.default_thread(self.thread.as_deref());
        meter
    }
}

async fn run(trip: &Trip, errand: Errand) -> Result<ErrandReply, Failure> {
    let route = trip.routing.helper(&errand.model).await.map_err(invalid)?;
    let stream = Arc::new(Mutex::default());
    let asker = Asker {
        login: trip.asker.login.as_ref().map(|login| login.for_errand()),
        errand: Some(ErrandRoute {
            route,
            stream: errand.searches.then(|| stream.clone()),
        }),
        ..Asker::probe(trip.asker.origin.clone())
    };
    let request = json!({
        "model": errand.model,
        "store": false,
        "prompt_cache_key": trip.thread,
        "instructions": errand.instructions,
        "input": [{ "type": "message", "role": "user", "content": [errand.content] }],
    });
    let response = ask_as(&trip.gateway, asker, &request).await?;
    let messages = response["output"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|item| item["type"] == "message");
    let parts = messages
        .filter_map(|message| message["content"].as_array())
        .flatten();
    let text: String = parts.filter_map(|part| part["text"].as_str()).collect();
    if text.trim().is_empty() {
        return Err(Failure::new(Class::Overload, "it wrote no answer"));
    }
    let stream = std::mem::take(&mut *stream.lock().unwrap_or_else(PoisonError::into_inner));
    Ok(ErrandReply { text, stream })
}
