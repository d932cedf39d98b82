//! The gateway's settings, which can be replaced while requests are under way.

use std::path::PathBuf;
use std::sync::{Arc, PoisonError, RwLock};

use crossdex_translate::Failure;
use indexmap::IndexMap;
use serde_json::Value;

use crate::exchange::{Caller, Exchange};
use crate::{Facts, ModelsFile, Provider, Routing};

pub struct Settings {
    /// The first takes the models that no other claims.
    pub providers: Vec<Provider>,
    /// Reached only as a fallback or through an alias.
    pub spares: Vec<Provider>,
    /// For requests that name none.
    pub default_model: Option<String>,
    /// The user's facts, by `provider/model` or by the bare id. The long form also adds a model to the catalog.
    pub models: IndexMap<String, Facts>,
    pub aliases: IndexMap<String, String>,
    pub models_file: ModelsFile,
    /// Where to save each exchange.
    pub dump: Option<PathBuf>,
}

pub struct Gateway(RwLock<Arc<Routing>>);

impl Gateway {
    pub fn new(settings: Settings) -> Result<Arc<Self>, reqwest::Error> {
        Ok(Arc::new(Self(RwLock::new(Routing::new(settings)?))))
    }

    /// Requests under way finish on the old settings.
    pub fn reload(&self, settings: Settings) -> Result<(), reqwest::Error> {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = Routing::new(settings)?;
        Ok(())
    }

    pub fn routing(&self) -> Arc<Routing> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// The whole response of the very model that the request names.
    pub async fn ask(&self, request: &Value) -> Result<Value, Failure> {
        let mut exchange = Exchange::start(self.routing(), request.to_string().into(), Caller::Probe).await?;
        exchange.whole().await.map(|whole| serde_json::from_str(&whole).unwrap_or_default())
    }
}
