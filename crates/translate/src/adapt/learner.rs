//! Tries cures on one request until the provider takes it.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::quality::FixedState;
use serde_json::Value;

use super::cure::{Cure, Effect};
use super::lesson::{Evidence, Lesson};
use super::plainer;
use super::reading::Reading;
use super::suspects::{Case, SMALLEST_LIMIT};
use crate::conversation::quirks::table::EFFORT;
use crate::conversation::{
    Change, Class, Effort, Failure, Loss, LossKind, Quirk, Quirks, Request, Section, Target,
};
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

const OF_TOO_MANY: &[&[&str]] = &[&["too many|at most|up to|maximum of|only one"]];

/// The cures that have been tried on one request, and those that it still needs.
pub struct Learner {
    target: Target,
    /// What earlier requests have taught.
    known: Vec<Cure>,
    /// What other threads have needed. It is tried first if this request is refused with no clue.
    leads: Vec<Cure>,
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
    evidence: Evidence,
}

/// What came of looking for a cure among those that a refusal suggests.
enum Search {
    Found(Vec<Cure>),
    /// Only one would do that gives up a demand, which this client cannot go without.
    Barred,
    Nothing,
}

impl Learner {
    pub fn new(target: Target) -> Self {
        Self {
            target,
            known: Vec::new(),
            leads: Vec::new(),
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
        } else if lesson.cure.may_be_general() && !self.leads.contains(&lesson.cure) {
            self.leads.push(lesson.cure.clone());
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
        let mut translation = translate(request, &self.cured_target(&[]));
        for loss in self
            .all_cures()
            .filter_map(|cure| aside_about(cure, request))
        {
            translation.notices.lose(loss);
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
        let target = self.cured_target(&[]);
        let refused = translate(request, &target);
        self.refused.push(fingerprint(&refused));
        let body: Value = serde_json::from_slice(&refused.body).unwrap_or_default();
        let reading = Reading::of(refusal);
        let case = Case {
            reading: &reading,
            body: &body,
            target: &target,
            request,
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
        match self.first_new(request, suggestions(refusal, request, &case)) {
            Search::Found(cures) => {
                for cure in cures {
                    let evidence = evidence_for(&cure, refusal);
                    self.try_out(cure, evidence);
                }
                if left > KEPT_FOR_GUESSES || !may_guess {
                    return Some(self.translate(request));
                }
            }
            Search::Barred => return None,
            Search::Nothing if case.names_a_strict_member() => return None,
            Search::Nothing => {}
        }
        if may_guess && let Some(cures) = self.next_guess(request, left) {
            for cure in self.those_that_matter(request, cures) {
                self.try_out(cure, Evidence::Guess);
            }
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
        let lesson =
            |finding: &Finding| Lesson::new(finding.cure.clone(), finding.evidence, request);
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

    fn try_out(&mut self, cure: Cure, evidence: Evidence) {
        self.on_trial += 1;
        self.found.push(Finding { cure, evidence });
    }

    /// A cap that nobody asked for can itself be what passes the window, or an allowance per minute.
    fn without_own_cap(
        &mut self,
        request: &Request<'_>,
        refusal: &Failure,
        case: &Case<'_, '_>,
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
        let smaller = vec![
            Quirk::NoOutputCap.into(),
            Change::MostOutput(cap / 4 + 1).into(),
        ];
        let Search::Found(cures) = self.first_new(request, smaller) else {
            return None;
        };
        self.on_trial = 0;
        // Not a lesson: a shorter history has room for the cap again.
        self.known.extend(cures);
        Some(self.translate(request))
    }

    /// The first of the cures that makes a request which has not been refused yet.
    fn first_new(&self, request: &Request<'_>, cures: Vec<Cure>) -> Search {
        let as_it_is = self.print_with(request, &[]);
        let is_new = |print: Option<u64>| {
            print != as_it_is && print.is_some_and(|print| !self.refused.contains(&print))
        };
        let mut is_barred = false;
        for cure in &cures {
            let print = self.print_with(request, std::slice::from_ref(cure));
            if is_new(print) {
                return Search::Found(vec![cure.clone()]);
            }
            is_barred |= print.is_none();
        }
        if is_barred {
            return Search::Barred;
        }
        // Some cures act only on what an encoder writes.
        for rebuild in [Cure::Rebuild(Section::Thinking), Cure::Translate] {
            let rebuilt = self.print_with(request, std::slice::from_ref(&rebuild));
            for cure in cures.iter().filter(|_| rebuilt != as_it_is) {
                let pair = vec![rebuild.clone(), cure.clone()];
                let print = self.print_with(request, &pair);
                if print != rebuilt && is_new(print) {
                    return Search::Found(pair);
                }
            }
        }
        Search::Nothing
    }

    fn next_guess(&self, request: &Request<'_>, left: usize) -> Option<Vec<Cure>> {
        let mut prints = self.refused.clone();
        prints.extend(self.print_with(request, &[]));
        let mut guesses = Vec::<(u64, plainer::Guess)>::new();
        let mut leads = self.leads.clone();
        leads.retain(|cure| !matches!(cure.effect_on(request), Effect::TouchesDemand(_)));
        for mut guess in plainer::guesses(request, &self.target, &leads) {
            let print = self.print_with(request, &guess.cures).or_else(|| {
                let is_allowed = |cure: &Cure| {
                    self.print_with(request, std::slice::from_ref(cure))
                        .is_some()
                };
                guess.cures.retain(is_allowed);
                self.print_with(request, &guess.cures)
            });
            let Some(print) = print else { continue };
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

    /// A hash of the request with these cures too. `None` if it could not be sent.
    fn print_with(&self, request: &Request<'_>, more: &[Cure]) -> Option<u64> {
        let translation = translate(request, &self.cured_target(more));
        let may_be_described = !translation.unseen.is_empty();
        match translation.refusal {
            None => Some(fingerprint(&translation)),
            Some(_) if may_be_described => {
                Some(FixedState::default().hash_one(format!("{more:?}")))
            }
            Some(_) => None,
        }
    }

    fn all_cures(&self) -> impl Iterator<Item = &Cure> {
        self.known
            .iter()
            .chain(self.found.iter().map(|finding| &finding.cure))
    }

    fn cured_target(&self, more: &[Cure]) -> Target {
        let mut target = self.target.clone();
        for cure in self.all_cures().chain(more) {
            cure.apply(&mut target);
        }
        target
    }
}

fn evidence_for(cure: &Cure, refusal: &Failure) -> Evidence {
    match cure {
        _ if refusal.matches(OF_ANY_VALUE) => Evidence::OfAnyValue,
        Cure::Quirk(quirk) if refusal.matches(quirk.row().revealed_by) => Evidence::KnownWords,
        _ => Evidence::Pointer,
    }
}

/// What a person would want to know of a cure that gives up no demand.
fn aside_about(cure: &Cure, request: &Request<'_>) -> Option<Loss> {
    let lost = match cure {
        _ if cure.effect_on(request) == Effect::Nothing => return None,
        Cure::Quirk(Quirk::NoEffort) => "the reasoning effort",
        Cure::Quirk(Quirk::NoSampling) => "the temperature and top_p",
        Cure::Quirk(Quirk::NoReasoningReplay) => "the model's earlier reasoning",
        Cure::Quirk(Quirk::CallsAsText) => {
            "earlier tool calls in their own form, which are told as text"
        }
        Cure::Quirk(Quirk::NoResponsesExtras) => "reasoning summaries",
        Cure::Change(Change::NoField(path)) => &format!("`{path:.100}`"),
        Cure::Translate => "its own hosted tools and earlier reasoning",
        _ => return None,
    };
    Some(Loss {
        words: format!("the provider took the request only without {lost}"),
        kind: LossKind::Lesser,
    })
}

fn fingerprint(translation: &Translation) -> u64 {
    FixedState::default().hash_one((&*translation.body, &translation.headers))
}

/// What the refusal states, then the rows of the table that know it, then what it points at.
fn suggestions(refusal: &Failure, request: &Request<'_>, case: &Case<'_, '_>) -> Vec<Cure> {
    let mut cures = case.stated_limits();
    if refusal.matches(&[&[EFFORT]]) {
        cures.extend(listed_efforts(&refusal.message, request, case.target).map(Cure::Efforts));
    }
    if refusal.matches(&[&[EFFORT], &["thinking|reasoning|budget"]]) {
        cures.extend(plainer::efforts_of_the_table(case.target));
        // A provider that does not know the member has no thinking to turn off.
        if request.effort == Some(Effort::None) && refusal.matches(OF_ANY_VALUE) {
            cures.push(Cure::Efforts(Vec::new()));
        }
    }
    cures.extend(case.most_likely());
    for quirk in Quirk::all().filter(|quirk| refusal.matches(quirk.row().revealed_by)) {
        if quirk == Quirk::NewestImageOnly && !refusal.matches(OF_TOO_MANY) {
            cures.extend(case.attachments());
        }
        cures.push(quirk.into());
    }
    cures.extend(case.suspects());
    cures.extend(case.sections());
    cures
}

/// Two numbers: one near the request's size in tokens or in bytes, and a lower one, its limit.
fn states_an_overflow(case: &Case<'_, '_>, request: &Request<'_>, bytes: usize) -> bool {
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
    let refused = target.effort_for(request.effort?);
    let words: Vec<_> = message
        .split(|letter: char| !letter.is_alphabetic())
        .filter_map(Effort::from_name)
        .collect();
    let listed = Effort::ALL
        .into_iter()
        .filter(|effort| words.contains(effort) && Some(*effort) != refused);
    Some(listed.collect::<Vec<_>>()).filter(|listed| listed.len() > 1)
}
