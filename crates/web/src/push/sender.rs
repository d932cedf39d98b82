//! Sends a notice to each browser's push service: encrypted for the browser by RFC 8291, and signed by RFC 8292.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use crossdex_server::outbound::{client_for, private_url};
use crossdex_session::{Error, Result, Time, without_hints};
use crossdex_store::{Store, Subscription};
use reqwest::StatusCode;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair};
use serde_json::json;
use tokio::sync::OnceCell;
use url::Url;
use web_push_native::Auth;
use web_push_native::p256::PublicKey;

use crate::state::invalid;

const TRIES: u32 = 3;
/// How long a service keeps a notice for a phone that is off, and how long a signature is good.
const LASTS_SECONDS: u64 = 12 * 3600;
const LONGEST_ENDPOINT: usize = 2000;
/// Services want a way to reach the sender. A host that is not served over TLS has none.
const NO_CONTACT: &str = "mailto:crossdex@example.com";

fn failed(error: impl std::fmt::Display) -> Error {
    Error::Unavailable(error.to_string())
}

/// The host's key.
pub(super) struct Signer(EcdsaKeyPair);

impl Signer {
    /// It is made when it is first needed.
    pub async fn of(store: &Store) -> Result<Self> {
        let fresh = EcdsaKeyPair::generate_pkcs8(&ES256, &SystemRandom::new()).map_err(failed)?;
        let stored = BASE64
            .decode(store.phones.key(BASE64.encode(fresh)).await?)
            .map_err(failed)?;
        EcdsaKeyPair::from_pkcs8(&ES256, &stored, &SystemRandom::new())
            .map(Self)
            .map_err(failed)
    }

    pub fn public_key(&self) -> String {
        BASE64.encode(self.0.public_key())
    }

    fn authorization(&self, service: &Url, contact: &str) -> Result<String> {
        let claims = json!({
            "aud": service.origin().ascii_serialization(),
            "exp": Time::now().seconds() + LASTS_SECONDS,
            "sub": contact,
        });
        let signed = [json!({ "typ": "JWT", "alg": "ES256" }), claims]
            .map(|part| BASE64.encode(part.to_string()))
            .join(".");
        let signature = self
            .0
            .sign(&SystemRandom::new(), signed.as_bytes())
            .map_err(failed)?;
        Ok(format!(
            "vapid t={signed}.{}, k={}",
            BASE64.encode(signature),
            self.public_key()
        ))
    }
}

/// A subscription that has been read.
pub(super) struct Recipient {
    service: Url,
    key: PublicKey,
    secret: Auth,
}

impl Recipient {
    pub fn of(subscription: &Subscription) -> Result<Self> {
        let read = || {
            let secret: [u8; 16] = BASE64.decode(&subscription.auth).ok()?.try_into().ok()?;
            Some(Self {
                service: private_url(&subscription.endpoint)?,
                key: PublicKey::from_sec1_bytes(&BASE64.decode(&subscription.p256dh).ok()?).ok()?,
                secret: secret.into(),
            })
        };
        read()
            .filter(|_| subscription.endpoint.len() <= LONGEST_ENDPOINT)
            .ok_or_else(|| invalid("The browser's subscription cannot be used."))
    }

    /// Gives the service's status.
    async fn send(&self, notice: &str, authorization: &str) -> Result<StatusCode> {
        let body =
            web_push_native::encrypt(notice.into(), &self.key, &self.secret).map_err(failed)?;
        let request = client_for(&self.service)
            .map_err(failed)?
            .post(self.service.clone())
            .header("authorization", authorization)
            .header("content-encoding", "aes128gcm")
            .header("content-type", "application/octet-stream")
            .header("ttl", LASTS_SECONDS)
            .header("urgency", "high");
        // Whoever has the address can send to that browser's service.
        Ok(request
            .body(body)
            .send()
            .await
            .map_err(|error| failed(error.without_url()))?
            .status())
    }
}

/// Tells the browsers that have asked for it.
#[derive(Clone)]
pub struct Pusher {
    store: Arc<Store>,
    /// The address of the web page.
    page: String,
    signer: Arc<OnceCell<Signer>>,
}

impl Pusher {
    /// One that tells the browsers in this store.
    pub fn new(store: Arc<Store>, page: String) -> Self {
        Self {
            store,
            page,
            signer: Arc::default(),
        }
    }

    /// Sends these words, which lead to this address on the page, without waiting.
    pub fn tell(&self, text: &str, url: &str) {
        let view = url.strip_prefix(&self.page).unwrap_or_default();
        let notice = json!({ "text": without_hints(text), "view": view }).to_string();
        let pusher = self.clone();
        tokio::spawn(async move {
            let all = pusher.store.phones.all().await.unwrap_or_default();
            let each = all
                .iter()
                .map(|subscription| pusher.tell_one(subscription, &notice));
            for error in futures_util::future::join_all(each)
                .await
                .into_iter()
                .filter_map(Result::err)
            {
                tracing::warn!(target: "push", "a notice was not delivered: {error}");
            }
        });
    }

    async fn tell_one(&self, subscription: &Subscription, notice: &str) -> Result<()> {
        let recipient = Recipient::of(subscription)?;
        let contact = if self.page.starts_with("https:") {
            &self.page
        } else {
            NO_CONTACT
        };
        let authorization = self
            .signer
            .get_or_try_init(|| Signer::of(&self.store))
            .await?
            .authorization(&recipient.service, contact)?;
        let mut tries = 1;
        loop {
            match recipient.send(notice, &authorization).await {
                Ok(status) if status.is_success() => return Ok(()),
                Ok(StatusCode::NOT_FOUND | StatusCode::GONE) => {
                    return self.store.phones.remove(&subscription.endpoint).await;
                }
                Ok(status)
                    if tries == TRIES
                        || (status.is_client_error()
                            && status != StatusCode::TOO_MANY_REQUESTS) =>
                {
                    return Err(failed(format!("its service answered {status}")));
                }
                Err(error) if tries == TRIES => return Err(error),
                _ => tokio::time::sleep(Duration::from_secs(2) * tries).await,
            }
            tries += 1;
        }
    }
}
