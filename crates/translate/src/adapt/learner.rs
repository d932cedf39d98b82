//! Tries cures on one request until the provider takes it.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::quality::FixedState;
use serde_json::Value;

use super::cure::{Cure, Lesson};
use super::plainer;
use super::reading::Reading;
use super::suspects::{Case, SMALLEST_LIMIT};
use crate::conversation::quirks::table::EFFORT;
use crate::conversation::{Change, Class, Effort, Failure, Quirk, Quirks, Request, Target};
use crate::translation::{Translation, translate};

const MOST_REQUESTS: usize = 10;
/// These last ones are for the plainest requests, whatever the refusals point at.
const KEPT_FOR_GUESSES: usize = 2;
/// Below this many tokens, a refusal with no words is no overflow.
const SMALLEST_OVERFLOW: u64 = 2000;
/// A refusal in these words is about a field, and not about one value of it.
const OF_ANY_VALUE: &[&[&str]] = &[&[
    "unrecognized|unknown|extra_forbidden|not permitted|unsupported parameter|not support parameter|not support thinking",
    "!value|variant|level|disabled",
]];

/// The cures that have been tried on one request, and those that it still needs.
pub struct Learner {
    target: Target,
    /// What earlier requests have taught.
    known: Vec<Cure>,
    /// What this one has needed so far. The last `on_trial` of them have not helped yet.
    found: Vec<Finding>,
    on_trial: usize,
    /// Hashes of the requests that were refused.
    refused: Vec<u64>,
    /// The gist of the last refusal, and the first refusal that had it.
    complaint: Option<(String, Failure)>,
    is_overflow: bool,
}

#[derive(Clone)]
struct Finding {
    cure: Cure,
    is_guess: bool,
    is_for_any_value: bool,
}

impl Learner {
    pub fn new(target: Target) -> Self {
        Self {
            target,
            known: Vec::new(),
            found: Vec::new(),
            on_trial: 0,
            refused: Vec::new(),
            complaint: None,
            is_overflow: false,
        }
    }

    pub fn recall(&mut self, lesson: &Lesson, request: &Request<'_>) {
        if lesson.fits(request) {
            self.known.push(lesson.cure.clone());
        }
    }

    pub fn describe_image(&mut self, key: u64, words: Arc<str>) {
        self.target
            .help
            .descriptions
            .get_or_insert_default()
            .insert(key, words);
    }

    pub fn translate(&self, request: &Request<'_>) -> Translation {
        let mut translation = translate(request, &self.cured_target(request, &[]));
        for loss in self.all_cures().filter_map(|cure| cure.loss_in(request)) {
            translation.notices.lose(loss, false);
        }
        translation
    }

    /// The next request to send after this refusal, if any may do better.
    pub fn next_attempt(
        &mut self,
        request: &Request<'_>,
        refusal: &Failure,
    ) -> Option<Translation> {
        let may_be_the_cap =
            refusal.is_told() && matches!(refusal.class, Class::Overflow | Class::OutOfMoney);
        if !refusal.is_refusal() && !may_be_the_cap {
            return None;
        }
        let target = self.cured_target(request, &[]);
        let refused = translate(request, &target);
        self.refused.push(fingerprint(&refused));
        let body: Value = serde_json::from_slice(&refused.body).unwrap_or_default();
        let reading = Reading::of(refusal);
        let case = Case {
            reading: &reading,
            body: &body,
            target: &target,
        };
        if self.refused.len() >= MOST_REQUESTS {
            return None;
        }
        if !refusal.is_refusal() {
            return self.without_own_cap(request, refusal, &case);
        }
        self.is_overflow = states_an_overflow(&case, request, refused.body.len());
        if self.is_overflow {
            return None;
        }
        self.judge_the_trial(refusal, reading.gist(refusal));

        let left = MOST_REQUESTS - self.refused.len();
        let may_guess = refusal.invites_guesses();
        if let Some(cures) = self.first_new(request, suggestions(refusal, request, &case)) {
            let is_for_any_value =
                refusal.matches(OF_ANY_VALUE) && request.effort != Some(Effort::None);
            self.try_out(cures, false, is_for_any_value);
            if left > KEPT_FOR_GUESSES || !may_guess {
                return Some(self.translate(request));
            }
        }
        if may_guess && let Some(cures) = self.next_guess(request, left) {
            let cures = self.those_that_matter(request, cures);
            self.try_out(cures, true, false);
        }
        (self.on_trial > 0).then(|| self.translate(request))
    }

    /// The last refusal showed by its numbers that the request is too long.
    pub fn is_overflow(&self) -> bool {
        self.is_overflow
    }

    /// What to tell the client once no attempt is left.
    pub fn verdict(&self, request: &Request<'_>, last: Failure) -> Failure {
        if !last.is_refusal() {
            return last;
        }
        let mut failure = match &self.complaint {
            Some((gist, first)) if !self.is_overflow && *gist == Reading::of(&last).gist(&last) => {
                first.clone()
            }
            _ => last,
        };
        let tokens = request.tokens();
        let is_passed = |limit: &u64| {
            *limit >= 4 * SMALLEST_LIMIT && (*limit..limit.saturating_mul(4)).contains(&tokens)
        };
        let stated = Reading::of(&failure).numbers;
        let is_too_long = failure.invites_guesses()
            && stated
                .iter()
                .chain(&self.target.context_window)
                .any(is_passed);
        if self.is_overflow || is_too_long {
            failure.class = Class::Overflow;
        } else if failure.is_silent() && tokens < SMALLEST_OVERFLOW {
            failure.class = Class::BadRequest;
        }
        failure
    }

    /// What the latest attempt needed. It is proven once the provider has taken that.
    pub fn lessons(&self, request: &Request<'_>) -> Vec<Lesson> {
        let lesson = |finding: &Finding| {
            let is_general = finding.is_for_any_value && finding.cure.is_about_the_model();
            Lesson {
                cure: finding.cure.clone(),
                only_for: finding.cure.value_in(request).filter(|_| !is_general),
                is_guess: finding.is_guess,
            }
        };
        self.found.iter().map(lesson).collect()
    }

    /// The quirks among them.
    pub fn cures(&self) -> Quirks {
        let quirks = self.found.iter().filter_map(|finding| match finding.cure {
            Cure::Quirk(quirk) => Some(quirk),
            _ => None,
        });
        quirks.collect()
    }

    /// A cure has helped if the complaint is now another. If it stands, the cure is taken back.
    fn judge_the_trial(&mut self, refusal: &Failure, gist: String) {
        match &self.complaint {
            Some((earlier, _)) if *earlier == gist => {
                self.found.truncate(self.found.len() - self.on_trial)
            }
            _ => self.complaint = Some((gist, refusal.clone())),
        }
        self.on_trial = 0;
    }

    fn try_out(&mut self, cures: Vec<Cure>, is_guess: bool, is_for_any_value: bool) {
        self.on_trial += cures.len();
        self.found.extend(cures.into_iter().map(|cure| Finding {
            cure,
            is_guess,
            is_for_any_value,
        }));
    }

    /// A cap that nobody asked for can itself be what passes the window, or an allowance per minute.
    fn without_own_cap(
        &mut self,
        request: &Request<'_>,
        refusal: &Failure,
        case: &Case<'_>,
    ) -> Option<Translation> {
        let cap = case.cap().filter(|_| {
            request
                .max_output_tokens
                .or(self.target.max_output_tokens)
                .is_none()
        })?;
        if !case.reading.numbers.contains(&cap) && !refusal.matches(&[&["tokens per min"]]) {
            return None;
        }
        let cures = self.first_new(
            request,
            vec![
                Quirk::NoOutputCap.into(),
                Change::MostOutput(cap / 4 + 1).into(),
            ],
        )?;
        self.on_trial = 0;
        // Not a lesson: a shorter history has room for the cap again.
        self.known.extend(cures);
        Some(self.translate(request))
    }

    /// The first of the cures that makes a request which has not been refused yet.
    fn first_new(&self, request: &Request<'_>, cures: Vec<Cure>) -> Option<Vec<Cure>> {
        let as_it_is = self.print_with(request, &[]);
        let is_new = |print| print != as_it_is && !self.refused.contains(&print);
        if let Some(cure) = cures
            .iter()
            .find(|cure| is_new(self.print_with(request, std::slice::from_ref(cure))))
        {
            return Some(vec![cure.clone()]);
        }
        // Most cures act only on a request that is translated.
        let translated = self.print_with(request, &[Cure::Translate]);
        let pairs = cures
            .into_iter()
            .filter(|_| translated != as_it_is)
            .map(|cure| vec![Cure::Translate, cure]);
        pairs.into_iter().find(|pair| {
            let print = self.print_with(request, pair);
            print != translated && is_new(print)
        })
    }

    fn next_guess(&self, request: &Request<'_>, left: usize) -> Option<Vec<Cure>> {
        let mut prints = self.refused.clone();
        prints.push(self.print_with(request, &[]));
        let mut guesses = Vec::<(u64, plainer::Guess)>::new();
        for guess in plainer::guesses(request, self.target.wire) {
            let print = self.print_with(request, &guess.cures);
            match guesses.iter_mut().find(|(other, _)| *other == print) {
                Some((_, same)) => same.worth = same.worth.max(guess.worth),
                None if prints.contains(&print) => {}
                None => guesses.push((print, guess)),
            }
        }
        while guesses.len() > left {
            let least = (0..guesses.len()).min_by_key(|place| guesses[*place].1.worth)?;
            guesses.remove(least);
        }
        guesses.into_iter().next().map(|(_, guess)| guess.cures)
    }

    /// A cure that changes nothing here must not be remembered for other requests.
    fn those_that_matter(&self, request: &Request<'_>, mut cures: Vec<Cure>) -> Vec<Cure> {
        let whole = self.print_with(request, &cures);
        let mut place = 0;
        while place < cures.len() {
            let cure = cures.remove(place);
            if self.print_with(request, &cures) != whole {
                cures.insert(place, cure);
                place += 1;
            }
        }
        cures
    }

    fn print_with(&self, request: &Request<'_>, more: &[Cure]) -> u64 {
        fingerprint(&translate(request, &self.cured_target(request, more)))
    }

    fn all_cures(&self) -> impl Iterator<Item = &Cure> {
        self.known
            .iter()
            .chain(self.found.iter().map(|finding| &finding.cure))
    }

    fn cured_target(&self, request: &Request<'_>, more: &[Cure]) -> Target {
        let mut target = self.target.clone();
        for cure in self.all_cures().chain(more) {
            // Only the provider has the rest of such a conversation.
            if *cure != Cure::Translate || request.needs_state.is_none() {
                cure.apply(&mut target);
            }
        }
        target
    }
}

fn fingerprint(translation: &Translation) -> u64 {
    FixedState::default().hash_one((&translation.body, &translation.headers))
}

/// What the refusal states, then the rows of the table that know it, then what it points at.
fn suggestions(refusal: &Failure, request: &Request<'_>, case: &Case<'_>) -> Vec<Cure> {
    let mut cures = case.stated_limits();
    if refusal.matches(&[&[EFFORT]]) {
        cures.extend(listed_efforts(&refusal.message, request, case.target).map(Cure::Efforts));
    }
    cures.extend(
        Quirk::all()
            .filter(|quirk| refusal.matches(quirk.row().revealed_by))
            .map(Cure::Quirk),
    );
    cures.extend(case.suspects());
    cures
}

/// Two numbers: one near the request's size in tokens or in bytes, and a lower one, its limit.
fn states_an_overflow(case: &Case<'_>, request: &Request<'_>, bytes: usize) -> bool {
    let reading = case.reading;
    if reading.index_in("tools").is_some()
        || reading.names("description")
        || case.names_an_optional_field()
    {
        return false;
    }
    let (tokens, bytes) = (request.tokens(), bytes as u64);
    let is_our_size = |number: u64| {
        (tokens / 3..=tokens * 5 / 2).contains(&number)
            || (bytes * 3 / 4..=bytes * 5 / 4).contains(&number)
    };
    let sizes = reading
        .numbers
        .iter()
        .filter(|number| is_our_size(**number) && Some(**number) != case.cap());
    let limit = sizes
        .filter_map(|size| {
            reading
                .limit_below(*size)
                .filter(|limit| *limit >= size / 32)
        })
        .max();
    limit.is_some_and(|limit| limit >= 2 * SMALLEST_LIMIT)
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
