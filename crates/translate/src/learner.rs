//! Tries cures on one request until the provider takes it.

use crate::conversation::quirks::table::{EFFORT, VAGUE};
use crate::conversation::{Effort, Failure, Quirk, Quirks, Request, Target};
use crate::translation::{Translation, translate};

/// Enough for a provider that names one fault per refusal.
const MOST_TRIES: usize = 10;

/// The cures that have been tried on one request, and those that it still needs.
pub struct Learner {
    target: Target,
    cures: Vec<Quirk>,
    tried: Vec<Quirk>,
    ladder: Option<Vec<Effort>>,
    has_tried_ladder: bool,
    has_combined: bool,
    last_refusal: String,
}

impl Learner {
    pub fn new(target: Target) -> Self {
        Self {
            target,
            cures: Vec::new(),
            tried: Vec::new(),
            ladder: None,
            has_tried_ladder: false,
            has_combined: false,
            last_refusal: String::new(),
        }
    }

    pub fn translate(&self, request: &Request<'_>) -> Translation {
        translate(request, &self.cured_target())
    }

    /// The request with the next cure that this refusal suggests, if one is left that would change
    /// it.
    pub fn next_attempt(
        &mut self,
        request: &Request<'_>,
        refusal: &Failure,
    ) -> Option<Translation> {
        if !refusal.is_refusal() || self.tried.len() == MOST_TRIES {
            return None;
        }
        let suggested = |quirk: &Quirk| refusal.matches(quirk.row().revealed_by);
        // The complaint stands, so the last cure did not help. Refusals may differ in a request id
        // or an index.
        let words = refusal
            .message
            .replace(|letter: char| !letter.is_alphabetic(), "");
        let same_complaint = words == std::mem::replace(&mut self.last_refusal, words.clone());
        self.cures.pop_if(|last| same_complaint || suggested(last));
        let is_about_effort = refusal.matches(&[&[EFFORT]]);
        self.ladder.take_if(|_| is_about_effort);
        let target = self.cured_target();
        let refused_body = translate(request, &target).body;
        let changed = |target: Target| {
            Some(translate(request, &target)).filter(|cured| cured.body != refused_body)
        };

        if is_about_effort
            && !std::mem::replace(&mut self.has_tried_ladder, true)
            && let Some(ladder) = listed_efforts(&refusal.message, request, &target)
            && let Some(translation) = changed(Target {
                efforts: Some(ladder.clone()),
                ..target.clone()
            })
        {
            self.ladder = Some(ladder);
            return Some(translation);
        }
        let untried = |quirk: &Quirk| {
            !target.quirks.has(*quirk)
                && !target.quirks.forbids(*quirk)
                && !self.tried.contains(quirk)
        };
        let cured = |quirk| {
            Some((
                quirk,
                changed(Target {
                    quirks: target.quirks.with(quirk),
                    ..target.clone()
                })?,
            ))
        };
        if let Some((cure, translation)) = Quirk::all()
            .filter(untried)
            .filter(suggested)
            .find_map(cured)
        {
            self.cures.push(cure);
            self.tried.push(cure);
            return Some(translation);
        }
        // A complaint that names nothing may stand for several faults.
        let together: Vec<_> = self.tried.iter().copied().filter(suggested).collect();
        if together.len() < 2
            || !refusal.matches(&[&[VAGUE]])
            || std::mem::replace(&mut self.has_combined, true)
        {
            return None;
        }
        self.cures.extend(together);
        Some(self.translate(request))
    }

    /// The cures in the latest attempt. They are proven once the provider has taken it.
    pub fn cures(&self) -> Quirks {
        self.cures.iter().copied().collect()
    }

    /// The efforts that a refusal listed, if the latest attempt keeps to them.
    pub fn ladder(&self) -> Option<&[Effort]> {
        self.ladder.as_deref()
    }

    fn cured_target(&self) -> Target {
        Target {
            quirks: self.target.quirks.overlaid(self.cures()),
            efforts: self.ladder.clone().or_else(|| self.target.efforts.clone()),
            ..self.target.clone()
        }
    }
}

/// The efforts that a message names, other than the one that it refuses.
fn listed_efforts(message: &str, request: &Request<'_>, target: &Target) -> Option<Vec<Effort>> {
    let refused = request.effort?.clamp_to(target.ladder());
    let words: Vec<_> = message
        .split(|letter: char| !letter.is_alphabetic())
        .filter_map(Effort::from_name)
        .collect();
    let listed = Effort::ALL
        .into_iter()
        .filter(|effort| words.contains(effort) && Some(*effort) != refused);
    Some(listed.collect::<Vec<_>>()).filter(|listed| listed.len() > 1)
}
