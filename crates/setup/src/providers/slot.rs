//! A host's gateway, which comes with its first provider and is closed with its last.

use std::sync::{Arc, OnceLock};

use anyhow::Result;
use crossdex_gateway::{Gateway, GatewaySettings, Recorder, Witness};

/// The place for a gateway, which is empty until there is a provider.
#[derive(Default)]
pub struct GatewaySlot {
    gateway: OnceLock<Arc<Gateway>>,
    recorder: OnceLock<Arc<dyn Recorder>>,
    witness: OnceLock<Arc<dyn Witness>>,
}

impl GatewaySlot {
    /// `None` while there is no provider.
    pub fn get(&self) -> Option<&Arc<Gateway>> {
        self.gateway.get().filter(|gateway| !gateway.is_closed())
    }

    /// `None` takes all providers away.
    pub fn fill(&self, settings: Option<GatewaySettings>) -> Result<()> {
        match (self.gateway.get(), settings) {
            (Some(gateway), Some(settings)) => gateway.reload(settings)?,
            (Some(gateway), None) => gateway.close(),
            (None, Some(settings)) => {
                let gateway = Gateway::new(settings)?;
                if let Some(recorder) = self.recorder.get() {
                    gateway.record_with(recorder.clone());
                }
                if let Some(witness) = self.witness.get() {
                    gateway.tell_losses_to(witness.clone());
                }
                self.gateway.get_or_init(|| gateway);
            }
            (None, None) => {}
        }
        Ok(())
    }

    /// Gives the gateway its witness, now or once there is one.
    pub fn tell_losses_to(&self, witness: Arc<dyn Witness>) {
        if let Some(gateway) = self.gateway.get() {
            gateway.tell_losses_to(witness.clone());
        }
        self.witness.get_or_init(|| witness);
    }

    /// Gives the gateway its recorder, now or once there is one.
    pub fn record_with(&self, recorder: Arc<dyn Recorder>) {
        if let Some(gateway) = self.gateway.get() {
            gateway.record_with(recorder.clone());
        }
        self.recorder.get_or_init(|| recorder);
    }
}
