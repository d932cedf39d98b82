//! Where a ChatGPT workspace wants its conversations to go.
//!
//! A workspace may have a backend of its own, and a region that each request must name. Codex follows both
//! only for OpenAI's own URL, so behind the gateway it follows neither, and we do it in its place.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crossdex_translate::{Class, Failure};
use reqwest::header::HeaderValue;
use reqwest::{Request, RequestBuilder};
use serde::Deserialize;
use url::Url;

use super::Client;
use crate::providers::base_url::BaseUrl;
use crate::providers::login::Login;
use crate::providers::provider::Provider;

const REGION_HEADER: &str = "x-openai-account-routing-override";
const UNCONSTRAINED: &str = "NO_CONSTRAINT";
const REGIONS: [&str; 2] = ["us", "us_cr"];
const TIMEOUT: Duration = Duration::from_secs(15);
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(600);
const LARGEST_ANSWER: usize = 4 << 20;

/// What was found of each account lately, by its id.
#[derive(Default)]
pub(super) struct Workspaces(Mutex<HashMap<String, Arc<Workspace>>>);

/// The way to one account's backend.
pub(super) struct Workspace {
    /// `None` if the provider's own URL is the way.
    backend: Option<Client>,
    region: Option<&'static str>,
    found: Instant,
}

#[derive(Deserialize)]
struct Answer {
    accounts: Vec<Account>,
}

#[derive(Deserialize)]
struct Account {
    id: String,
    workspace_backend_origin: Option<String>,
    account_routing_override: Option<String>,
}

/// Where an account's requests go.
#[derive(Debug, PartialEq)]
struct Destination {
    /// In place of the provider's.
    origin: Option<Url>,
    region: Option<&'static str>,
}

impl Workspaces {
    fn known(&self) -> MutexGuard<'_, HashMap<String, Arc<Workspace>>> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        known.retain(|_, workspace| workspace.found.elapsed() < ASK_AGAIN_AFTER);
        known
    }

    /// Fails if the account's wishes cannot be learned or cannot be met.
    pub async fn of(&self, plan: &Provider, login: &Login) -> Result<Arc<Workspace>, Failure> {
        if let Some(known) = self.known().get(login.account()) {
            return Ok(known.clone());
        }
        let refusal = |reason: &str| {
            let mut failure = Failure::new(
                Class::Auth,
                format!("nothing was sent to the ChatGPT plan, as {reason}"),
            );
            failure.is_final = true;
            failure
        };
        let accounts_url = plan
            .accounts_url
            .as_ref()
            .ok_or_else(|| refusal("its accounts have no URL"))?;
        let answer = ask(plan, accounts_url, login).await.map_err(|failure| {
            let reason = format!(
                "the backend of your workspace could not be learned: {:.300}",
                failure.message
            );
            match failure.class {
                Class::Overload | Class::RateLimit => Failure::new(Class::Overload, reason),
                _ => refusal(&reason),
            }
        })?;
        let accounts =
            serde_json::from_slice(&answer).map_or(Vec::new(), |answer: Answer| answer.accounts);
        let own: Vec<_> = accounts
            .iter()
            .filter(|account| account.id == login.account())
            .collect();
        let [account] = own[..] else {
            return Err(refusal(&format!(
                "{accounts_url} does not list your workspace exactly once"
            )));
        };
        let usual = plan
            .preset
            .and_then(|preset| preset.base_url.as_ref()?.parse::<Url>().ok());
        let url = plan.base_url.whole();
        let is_openais = usual
            .into_iter()
            .chain([accounts_url.whole()])
            .any(|known| known.origin() == url.origin());
        let destination = account
            .destination(&url, is_openais)
            .map_err(|reason| refusal(&reason))?;
        let backend = destination
            .origin
            .map(|origin| client_for(plan, origin.as_str()))
            .transpose()?;
        let workspace = Arc::new(Workspace {
            backend,
            region: destination.region,
            found: Instant::now(),
        });
        self.known()
            .insert(login.account().to_owned(), workspace.clone());
        Ok(workspace)
    }
}

fn client_for(plan: &Provider, url: &str) -> Result<Client, Failure> {
    let unusable =
        |reason: String| Failure::new(Class::Auth, format!("{url:.200} cannot be used: {reason}"));
    let url = url
        .parse()
        .map_err(|reason: &str| unusable(reason.to_owned()))?;
    Client::new(Provider {
        connect_timeout: plan.connect_timeout,
        ..Provider::at(url)
    })
    .map_err(|error| unusable(error.to_string()))
}

/// Codex sends the same login to the same place when it starts.
async fn ask(plan: &Provider, accounts_url: &BaseUrl, login: &Login) -> Result<Vec<u8>, Failure> {
    let path = if accounts_url.path().contains("/backend-api") {
        "wham/accounts/check"
    } else if accounts_url.host() == "chatgpt.com" {
        "backend-api/wham/accounts/check"
    } else {
        "api/codex/accounts/check"
    };
    let client = client_for(plan, &accounts_url.to_string())?;
    let request = client
        .get(accounts_url.join(path))
        .headers(login.for_errand().headers())
        .timeout(TIMEOUT);
    // Codex hears of a 401, and renews the login.
    let response = client.send_once(request, Some(login)).await?;
    client.read(response, LARGEST_ANSWER).await
}

impl Account {
    /// `is_openais`: the provider's URL is OpenAI's, and no proxy that the user chose.
    fn destination(&self, provider: &Url, is_openais: bool) -> Result<Destination, String> {
        let (Some(origin), Some(region)) = (
            &self.workspace_backend_origin,
            &self.account_routing_override,
        ) else {
            return Err("OpenAI does not say where your workspace's conversations go".to_owned());
        };
        let known_region = REGIONS.into_iter().find(|known| known == region);
        if known_region.is_none() && region != UNCONSTRAINED {
            return Err(format!(
                "your workspace is bound to `{region:.40}`, a region that crossdex does not know"
            ));
        }
        let stay = Destination {
            origin: None,
            region: known_region,
        };
        if origin == UNCONSTRAINED {
            return Ok(stay);
        }
        let is_bare_origin = |url: &Url| {
            url.scheme() == "https" && url.as_str() == url.origin().ascii_serialization() + "/"
        };
        let Some(origin) = Url::parse(origin).ok().filter(is_bare_origin) else {
            return Err("your workspace's backend is not an https origin".to_owned());
        };
        match (
            origin.origin() == provider.origin(),
            is_openais,
            known_region,
        ) {
            (true, _, _) | (_, false, None) => Ok(stay),
            (_, true, _) => Ok(Destination {
                origin: Some(origin),
                ..stay
            }),
            (_, false, Some(region)) => Err(format!(
                "your workspace keeps its data in the region `{region}` at {origin}, and base_url under [providers.chatgpt] \
                 leads elsewhere; remove that line"
            )),
        }
    }
}

impl Workspace {
    /// The request as it goes to this workspace, and the client that sends it.
    pub fn direct<'c>(
        &'c self,
        usual: &'c Client,
        mut request: Request,
    ) -> (&'c Client, RequestBuilder) {
        request.headers_mut().remove(REGION_HEADER);
        if let Some(region) = self.region {
            request
                .headers_mut()
                .insert(REGION_HEADER, HeaderValue::from_static(region));
        }
        if let Some(backend) = &self.backend {
            let mut url = backend.provider.base_url.whole();
            url.set_path(request.url().path());
            url.set_query(request.url().query());
            *request.url_mut() = url;
        }
        let client = self.backend.as_ref().unwrap_or(usual);
        (client, client.adopt(request))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_known_region_at_a_bare_https_origin_is_followed() {
        let provider = "https://usual.example/backend-api/codex".parse().unwrap();
        let destination = |origin: &str, region: &str, is_openais| {
            let account = Account {
                id: String::new(),
                workspace_backend_origin: Some(origin.to_owned()),
                account_routing_override: Some(region.to_owned()),
            };
            let found = account.destination(&provider, is_openais).ok()?;
            Some((found.origin.map(String::from), found.region))
        };
        let own = Some("https://own.example/".to_owned());
        assert_eq!(
            destination("https://own.example", "us_cr", true),
            Some((own.clone(), Some("us_cr")))
        );
        assert_eq!(
            destination("https://own.example", UNCONSTRAINED, true),
            Some((own, None))
        );
        assert_eq!(
            destination(UNCONSTRAINED, "us", false),
            Some((None, Some("us")))
        );
        assert_eq!(destination("https://own.example", "us", false), None);
        assert_eq!(destination("https://own.example", "eu", true), None);
        for origin in [
            "http://own.example",
            "https://own.example/path",
            "https://me@own.example",
            "own",
        ] {
            assert_eq!(destination(origin, "us", true), None, "{origin}");
        }
    }
}
