//! The first step of an exchange: reading the request, once, and refusing what cannot be served.

use bytes::Bytes;
use crossdex_translate::{Class, Client, Failure, Request, RequestError, parse};
use self_cell::self_cell;

use super::asker::Form;
use crate::meter::Meter;
use crate::routing::Routing;

const LONGEST_MODEL_ID: usize = 512;

self_cell!(
    /// A request together with the client's bytes that it borrows from.
    pub(super) struct Parsed {
        owner: Bytes,
        #[not_covariant]
        dependent: Request,
    }
);

/// A request that may go on, and the model that it asks for.
pub(super) struct Admitted {
    pub request: Parsed,
    pub model: String,
}

/// The meter knows the caller, and learns here what the request is for.
pub(super) fn admit(
    source: Bytes,
    form: &Form,
    client: Client,
    routing: &Routing,
    meter: &mut Meter,
) -> Result<Admitted, Failure> {
    let request = Parsed::of(source, form, client)?;
    meter.default_thread(request.cache_key().as_deref());
    if meter.record.thread.is_none() {
        // Two users may well open with the same words.
        let owner = meter
            .record
            .origin
            .token
            .iter()
            .map(|token| format!("{token:.64}/"));
        let thread = owner.collect::<String>()
            + &request.with(|request| request.conversation_id().to_owned());
        meter.default_thread(Some(&thread));
    }
    let model = request.model(routing)?;
    meter.record.model.clone_from(&model);

    Ok(Admitted { request, model })
}

impl Parsed {
    fn of(source: Bytes, form: &Form, client: Client) -> Result<Self, Failure> {
        let parsed = Self::try_new(source, |source| {
            let mut request = parse(form.wire, source)?;
            if let Some((model, streams)) = form.in_url.clone() {
                request.model = Some(model.into());
                request.stream = streams;
            }
            request.source = source.clone();
            request.cache_key = request
                .cache_key
                .or(form.conversation.clone().map(Into::into));
            request.client = client;
            request.betas.clone_from(&form.betas);
            Ok::<_, RequestError>(request)
        });
        parsed.map_err(|error| invalid(error.to_string()))
    }

    pub fn with<T>(&self, read: impl FnOnce(&Request<'_>) -> T) -> T {
        self.with_dependent(|_, request| read(request))
    }

    pub fn cache_key(&self) -> Option<String> {
        self.with(|request| request.cache_key.as_deref().map(str::to_owned))
    }

    /// The one that it names, or else the default.
    fn model(&self, routing: &Routing) -> Result<String, Failure> {
        self.with(|request| {
            match request
                .model
                .as_deref()
                .or(routing.default_model.as_deref())
            {
                None => Err(invalid("`model` is missing".to_owned())),
                Some(model) if model.len() > LONGEST_MODEL_ID => Err(invalid(format!(
                    "`model` is over {LONGEST_MODEL_ID} bytes long"
                ))),
                Some(model) => Ok(model.to_owned()),
            }
        })
    }
}

pub(super) fn invalid(message: String) -> Failure {
    Failure::new(Class::BadRequest, message)
}
