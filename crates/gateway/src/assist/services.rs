//! The search services: how each is asked, and where its results are.

use axum::http::HeaderName;
use reqwest::RequestBuilder;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::providers::client::Client;

pub(super) const MOST_RESULTS: usize = 6;
pub(super) const LONGEST_EXCERPT: usize = 1200;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum SearchService {
    Searxng,
    Brave,
    Tavily,
    Exa,
}

/// One page that a search found.
pub(super) struct Hit {
    pub title: String,
    pub url: String,
    pub excerpt: String,
}

impl TryFrom<String> for SearchService {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let all = [Self::Searxng, Self::Brave, Self::Tavily, Self::Exa];
        let found = all
            .into_iter()
            .find(|service| service.name().eq_ignore_ascii_case(name.trim()));
        found.ok_or_else(|| {
            format!("unknown service `{name:.40}`, expected one of searxng, brave, tavily, exa")
        })
    }
}

impl SearchService {
    pub fn name(self) -> &'static str {
        match self {
            Self::Searxng => "searxng",
            Self::Brave => "brave",
            Self::Tavily => "tavily",
            Self::Exa => "exa",
        }
    }

    /// The usual URL, the key's variable, and the key's header. SearXNG is the user's own.
    pub fn account(self) -> Option<(&'static str, &'static str, HeaderName)> {
        let (url, variable, header) = match self {
            Self::Searxng => return None,
            Self::Brave => (
                "https://api.search.brave.com",
                "BRAVE_API_KEY",
                "x-subscription-token",
            ),
            Self::Tavily => ("https://api.tavily.com", "TAVILY_API_KEY", "authorization"),
            Self::Exa => ("https://api.exa.ai", "EXA_API_KEY", "x-api-key"),
        };
        Some((url, variable, HeaderName::from_static(header)))
    }

    pub(super) fn request(
        self,
        client: &Client,
        query: &str,
        domains: &[String],
    ) -> RequestBuilder {
        let base = &client.provider.base_url;
        let url = match self {
            // The user has given the whole endpoint.
            _ if base.path().trim_end_matches('/').ends_with("/search") => base.whole(),
            Self::Brave if !base.has_path() => base.join("res/v1/web/search"),
            Self::Brave => base.join("web/search"),
            _ => base.join("search"),
        };
        let on_sites = match domains {
            [] => String::new(),
            _ => format!(" site:{}", domains.join(" OR site:")),
        };
        let (mut body, list) = match self {
            Self::Searxng => {
                return client
                    .get(url)
                    .query(&[("q", &*format!("{query}{on_sites}")), ("format", "json")]);
            }
            Self::Brave => {
                let words: Vec<_> = query
                    .split_whitespace()
                    .chain(on_sites.split_whitespace())
                    .take(50)
                    .collect();
                let (words, count) = (
                    format!("{:.400}", words.join(" ")),
                    MOST_RESULTS.to_string(),
                );
                let settings = [
                    ("q", &*words),
                    ("count", &count),
                    ("text_decorations", "false"),
                ];
                return client
                    .get(url)
                    .query(&settings)
                    .header("accept", "application/json");
            }
            Self::Tavily => (
                json!({ "query": query, "max_results": MOST_RESULTS }),
                "include_domains",
            ),
            Self::Exa => {
                let contents = json!({ "text": { "maxCharacters": LONGEST_EXCERPT } });
                (
                    json!({ "query": query, "numResults": MOST_RESULTS, "contents": contents }),
                    "includeDomains",
                )
            }
        };
        if !domains.is_empty() {
            body[list] = json!(domains);
        }
        client.post(url, body.to_string().into())
    }

    pub(super) fn hits(self, answer: &Value) -> Result<Vec<Hit>, String> {
        let (results, excerpt) = match self {
            Self::Brave if answer.is_object() && answer["web"].is_null() => return Ok(Vec::new()),
            Self::Brave => (&answer["web"]["results"], "description"),
            Self::Exa => (&answer["results"], "text"),
            Self::Searxng | Self::Tavily => (&answer["results"], "content"),
        };
        let results = results
            .as_array()
            .ok_or("its answer holds no list of results")?;
        let silent = &answer["unresponsive_engines"];
        if results.is_empty() && !silent[0].is_null() {
            return Err(format!(
                "its engines did not answer: {:.200}",
                silent.to_string()
            ));
        }
        let hit = |result: &Value| {
            let text = |member| result[member].as_str().unwrap_or_default().to_owned();
            Hit {
                title: text("title"),
                url: text("url"),
                excerpt: text(excerpt),
            }
        };
        Ok(results.iter().map(hit).collect())
    }
}
