//! Checks a delivery's signature on its raw body, in constant time.

use axum::http::HeaderMap;
use crossdex_session::{Error, Result, Time, Webhook, WebhookProvider};
use ring::hmac;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

/// How far a signed time may be from ours.
const TOLERANCE_SECONDS: u64 = 300;

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Makes a secret.
pub(super) fn new_secret() -> Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|error| Error::Unavailable(error.to_string()))?;
    Ok(format!("whsec_{}", hex(&bytes)))
}

fn signature(secret: &str, parts: &[&[u8]]) -> String {
    let mut signing =
        hmac::Context::with_key(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()));
    for part in parts {
        signing.update(part);
    }
    hex(signing.sign().as_ref())
}

/// By their hashes, so that not even a length shows.
fn are_equal(one: &str, other: &str) -> bool {
    Sha256::digest(one).ct_eq(&Sha256::digest(other)).into()
}

/// The keys by which a repeat of this delivery is known. `None` unless it is signed.
///
/// No signature covers a delivery's id, so whoever has seen a delivery could send it again under
/// another. All that is signed is therefore a key too.
pub(super) fn keys_of(
    webhook: &Webhook,
    headers: &HeaderMap,
    body: &[u8],
    now: Time,
) -> Option<Vec<String>> {
    let header = |names: &[&str]| {
        let value = names
            .iter()
            .find_map(|name| headers.get(*name)?.to_str().ok());
        value.map(str::trim).filter(|value| !value.is_empty())
    };
    let previous = webhook.previous.iter().filter(|(_, until)| now < *until);
    let mut secrets = previous.map(|(secret, _)| secret).chain([&webhook.secret]);
    let key = |parts: &[&[u8]]| format!("{:x}", Sha256::digest(parts.concat()));
    let id = header(&[
        "idempotency-key",
        "x-github-delivery",
        "x-gitlab-event-uuid",
    ]);
    let id = id.map(|id| key(&[b"id ", id.as_bytes()]));
    let (is_signed, content) = match webhook.provider {
        WebhookProvider::Github => {
            let given = header(&["x-hub-signature-256"])?
                .strip_prefix("sha256=")?
                .to_lowercase();
            let is_signed = secrets.any(|secret| are_equal(&given, &signature(secret, &[body])));
            (is_signed, Some(key(&[b"body ", body])))
        }
        WebhookProvider::Gitlab => {
            let given = header(&["x-gitlab-token"])?;
            let is_signed = secrets.any(|secret| are_equal(given, secret));
            (is_signed, id.is_none().then(|| key(&[b"body ", body])))
        }
        WebhookProvider::Custom => {
            let members = header(&["x-digitalocean-signature", "do-signature"])?
                .split(',')
                .map(str::trim);
            let time = members
                .clone()
                .find_map(|member| member.strip_prefix("t="))?;
            if time.parse::<u64>().ok()?.abs_diff(now.seconds()) > TOLERANCE_SECONDS {
                return None;
            }
            let signed = [time.as_bytes(), b".", body];
            let given = members.filter_map(|member| member.strip_prefix("v1="));
            let is_signed = secrets.any(|secret| {
                let right = signature(secret, &signed);
                given
                    .clone()
                    .any(|given| are_equal(&given.to_lowercase(), &right))
            });
            (is_signed, Some(key(&signed)))
        }
    };
    is_signed.then(|| content.into_iter().chain(id).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_secret_and_a_signed_time_are_good_only_for_a_while() {
        let webhook = Webhook {
            provider: WebhookProvider::Custom,
            secret: "new".to_owned(),
            previous: Some(("old".to_owned(), Time(1_100_000))),
            when: Default::default(),
        };
        let is_taken = |secret, seconds: u64| {
            let value = format!("t=1000, v1=00, v1={}", signature(secret, &[b"1000.body"]));
            let headers =
                HeaderMap::from_iter([("do-signature".parse().unwrap(), value.parse().unwrap())]);
            keys_of(&webhook, &headers, b"body", Time(seconds * 1000)).is_some()
        };
        assert!(is_taken("new", 1300) && is_taken("new", 700) && is_taken("old", 1099));
        assert!(!is_taken("new", 1301) && !is_taken("new", 699));
        assert!(!is_taken("old", 1100) && !is_taken("other", 1000));
    }
}
