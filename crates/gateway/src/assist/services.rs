//! The search services: how each is asked, and where its results are.

use axum::http::HeaderName;
use reqwest::RequestBuilder;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::providers::client::Client;

pub(super) const MOST_RESULTS: usize = 6;
pub(super) const LONGEST_EXCERPT: usize = 1200;
/// Brave refuses a query of more words or characters.
const BRAVES_WORDS: usize = 50;
const BRAVES_CHARACTERS: usize = 400;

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
        let on_sites = on_sites(&domains[..self.sites_that_fit(query, domains)]);
        let (mut body, list) = match self {
            Self::Searxng => {
                return client.get(url).query(&[
                    ("q", &*format!("{}{on_sites}", without_commands(query))),
                    ("format", "json"),
                ]);
            }
            Self::Brave => {
                let words = for_brave(query) + &on_sites;
                let count = MOST_RESULTS.to_string();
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

    /// How many of the sites, from the first, the service is told of.
    pub(super) fn sites_that_fit(self, query: &str, domains: &[String]) -> usize {
        if self != Self::Brave {
            return domains.len();
        }
        let fits = |count: &usize| {
            let words = for_brave(query) + &on_sites(&domains[..*count]);
            words.chars().count() <= BRAVES_CHARACTERS
                && words.split_whitespace().count() <= BRAVES_WORDS
        };
        (1..=domains.len()).take_while(fits).count()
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
        let hit = |result: &Value| {
            let words = |member| match self {
                Self::Brave => unescaped(&text(&result[member])),
                _ => text(&result[member]),
            };
            Hit {
                title: words("title"),
                url: text(&result["url"]),
                excerpt: words(excerpt),
            }
        };
        let direct = if self == Self::Searxng {
            direct_answers(answer)
        } else {
            Vec::new()
        };
        Ok(direct.into_iter().chain(results.iter().map(hit)).collect())
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn on_sites(domains: &[String]) -> String {
    match domains {
        [] => String::new(),
        _ => format!(" site:{}", domains.join(" OR site:")),
    }
}

fn for_brave(query: &str) -> String {
    let words: Vec<_> = query.split_whitespace().take(BRAVES_WORDS).collect();
    format!("{:.BRAVES_CHARACTERS$}", words.join(" "))
}

/// SearXNG takes a word that begins with one of these signs for a command, unless it is in quotes.
fn without_commands(query: &str) -> String {
    let quoted = |word: &str| match word.starts_with(['!', ':', '<']) {
        true => format!("\"{word}\""),
        false => word.to_owned(),
    };
    // It splits at some control characters too.
    let words = query.split(|letter: char| letter.is_whitespace() || letter.is_control());
    words
        .filter(|word| !word.is_empty())
        .map(quoted)
        .collect::<Vec<_>>()
        .join(" ")
}

/// What SearXNG gives beside its list of pages.
fn direct_answers(answer: &Value) -> Vec<Hit> {
    let first_of = |list: &str| answer[list].as_array().into_iter().flatten().take(2);
    let answers = first_of("answers").map(|answer| Hit {
        title: "Answer".to_owned(),
        url: text(&answer["url"]),
        excerpt: text(answer.get("answer").unwrap_or(answer)),
    });
    let boxes = first_of("infoboxes").map(|infobox| Hit {
        title: text(&infobox["infobox"]),
        url: text(infobox.pointer("/urls/0/url").unwrap_or(&infobox["id"])),
        excerpt: text(&infobox["content"]),
    });
    answers.chain(boxes).collect()
}

/// The engines that SearXNG asked in vain, each with the reason.
pub(super) fn silent_engines(answer: &Value) -> Option<String> {
    let engines = &answer["unresponsive_engines"];
    engines.get(0).map(|_| engines.to_string())
}

/// The text of an excerpt that is escaped as HTML.
fn unescaped(html: &str) -> String {
    let character = |name: &str| match name {
        "amp" => Some('&'),
        "lt" => Some('<'),
        "gt" => Some('>'),
        "quot" => Some('"'),
        "apos" => Some('\''),
        "nbsp" => Some(' '),
        _ => {
            let number = name.strip_prefix('#')?;
            char::from_u32(match number.strip_prefix(['x', 'X']) {
                Some(hex) => u32::from_str_radix(hex, 16).ok()?,
                None => number.parse().ok()?,
            })
        }
    };
    let mut pieces = html.split('&');
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let entity = piece
            .split_once(';')
            .and_then(|(name, rest)| Some((character(name)?, rest)));
        let (first, rest) = entity.unwrap_or(('&', piece));
        plain.push(first);
        plain += rest;
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_of_a_query_stay_words() {
        assert_eq!(
            without_commands("kotlin !! :hover <3 a!b"),
            r#"kotlin "!!" ":hover" "<3" a!b"#
        );
    }

    #[test]
    fn entities_are_decoded_once() {
        assert_eq!(
            unescaped("a &amp;lt; b &#x27;c&#39; & d &nope; &#xD800;"),
            "a &lt; b 'c' & d &nope; &#xD800;"
        );
    }

    #[test]
    fn brave_is_given_whole_sites_only() {
        let sites: Vec<_> = (0..40)
            .map(|number| format!("docs-{number:02}.example.org"))
            .collect();
        assert_eq!(SearchService::Brave.sites_that_fit("otters", &sites), 14);
        assert_eq!(
            SearchService::Brave.sites_that_fit(&"otter ".repeat(60), &sites),
            0
        );
        assert_eq!(SearchService::Searxng.sites_that_fit("otters", &sites), 40);
    }
}
