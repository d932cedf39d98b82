//! Tries cures on one request until the provider takes it.

use crate::{Class, Failure, Quirk, Quirks, Request, Target, Translation, translate};

/// Enough for a provider that names one fault per refusal.
const MOST_TRIES: usize = 10;

pub struct Learner {
    target: Target,
    cures: Vec<Quirk>,
    tried: Vec<Quirk>,
    last_refusal: String,
}

impl Learner {
    pub fn new(target: Target) -> Self {
        Self { target, cures: Vec::new(), tried: Vec::new(), last_refusal: String::new() }
    }

    pub fn translate(&self, request: &Request<'_>) -> Translation {
        translate(request, &self.cured_target())
    }

    /// The request with the next cure that this refusal suggests, if one is left that would change it.
    pub fn next_attempt(&mut self, request: &Request<'_>, refusal: &Failure) -> Option<Translation> {
        // A chat template's complaint comes as a 500 from llama.cpp.
        let is_refusal =
            refusal.class == Class::BadRequest || (refusal.class == Class::Overload && refusal.status == Some(500));
        if !is_refusal || self.tried.len() == MOST_TRIES {
            return None;
        }
        let suggested = |quirk: Quirk| refusal.matches(quirk.row().revealed_by);
        // The complaint stands, so the last cure did not help. Refusals may differ in a request id or an index.
        let words = refusal.message.replace(|letter: char| !letter.is_alphabetic(), "");
        let same_complaint = words == std::mem::replace(&mut self.last_refusal, words.clone());
        self.cures.pop_if(|last| same_complaint || suggested(*last));
        let target = self.cured_target();
        let refused_body = translate(request, &target).body;
        let untried =
            |quirk: &Quirk| !target.quirks.has(*quirk) && !target.quirks.forbids(*quirk) && !self.tried.contains(quirk);
        let (cure, translation) = Quirk::all().filter(untried).filter(|quirk| suggested(*quirk)).find_map(|quirk| {
            let translation = translate(request, &Target { quirks: target.quirks.with(quirk), ..target.clone() });
            (translation.body != refused_body).then_some((quirk, translation))
        })?;
        self.cures.push(cure);
        self.tried.push(cure);
        Some(translation)
    }

    /// The cures in the latest attempt. They are proven once the provider has taken it.
    pub fn cures(&self) -> Quirks {
        self.cures.iter().copied().collect()
    }

    fn cured_target(&self) -> Target {
        Target { quirks: self.target.quirks.overlaid(self.cures()), ..self.target.clone() }
    }
}
