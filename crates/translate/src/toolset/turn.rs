//! What the model has done since the user last spoke, and what follows from that.

use super::action::Action;
use super::outcome::Effect;

const MOST_REPEATS: usize = 3;
const DENIALS: [&str; 6] = ["not", "don't", "don’t", "no", "never", "how"];
const FIXES: [&str; 2] = ["fix", "repair"];
const FAILURES: [&str; 7] = [
    "fail", "fails", "failing", "failure", "crash", "crashes", "crashing",
];
/// "Make it pass" is one word from each of these, in this order, with up to two more before the last.
const CAUSES: [&str; 2] = ["make", "get"];
const OBJECTS: [&str; 7] = ["it", "them", "the", "that", "this", "those", "all"];
const SUCCESSES: [&str; 4] = ["pass", "passing", "green", "succeed"];
const NOTHING_CHANGED: &str = "\n\n(crossdex: no edit was made in this turn.)";
const STILL_FAILS: &str = "\n\n(crossdex: what failed before the change fails after it too.)";
const BROKEN: &str = "\n\n(crossdex: the last file that was changed has a syntax error.)";

#[derive(Default)]
pub(super) struct Turn {
    /// With `None` for a call to any other tool.
    pub steps: Vec<(Option<Action>, Effect)>,
    /// The user's words hold "fix" or the like, with no "not" before it.
    pub names_a_fix: bool,
    pub names_a_failure: bool,
    /// The path and the text of each file that it has been shown whole.
    pub files: Vec<(String, String)>,
}

impl Turn {
    pub fn for_request(request: &str) -> Self {
        let lower = request.to_lowercase();
        let words: Vec<_> = lower
            .split([' ', '\n', ',', '.', '!', '?', ';', ':'])
            .collect();
        let is_denied = |at: usize| {
            let before = &words[at.saturating_sub(3)..at];
            before.iter().any(|word| DENIALS.contains(word))
        };
        let asks_for_a_pass = (0..words.len()).any(|at| match &words[at..] {
            [cause, object, rest @ ..] if CAUSES.contains(cause) && OBJECTS.contains(object) => {
                !is_denied(at) && rest.iter().take(3).any(|word| SUCCESSES.contains(word))
            }
            _ => false,
        });
        let asks_for_a_fix =
            (0..words.len()).any(|at| FIXES.contains(&words[at]) && !is_denied(at));
        Self {
            names_a_fix: asks_for_a_fix || asks_for_a_pass,
            names_a_failure: asks_for_a_pass || words.iter().any(|word| FAILURES.contains(word)),
            ..Self::default()
        }
    }

    /// Left to itself, a small model guesses at a failure, or explains it and forgets to fix it.
    pub fn must_debug(&self) -> bool {
        let has_a_failure = self.names_a_failure || self.has(Effect::Failed);
        self.names_a_fix && has_a_failure && !self.is_for_a_change()
    }

    pub fn has(&self, effect: Effect) -> bool {
        self.steps.iter().any(|(_, other)| *other == effect)
    }

    /// How often the last action has been done. All but edits are worth doing again after a change.
    pub fn repeats(&self) -> usize {
        let Some((last @ Some(action), _)) = self.steps.last() else {
            return 0;
        };
        let steps = self.steps.iter().rev();
        steps
            .take_while(|(_, effect)| action.is_for_a_change() || !effect.is_a_change())
            .filter(|(other, _)| other == last)
            .count()
    }

    /// The model goes round in a circle, and must now answer.
    pub fn is_looping(&self) -> bool {
        self.repeats() >= MOST_REPEATS
    }

    /// The model has said or shown that the user wants a change.
    pub fn is_for_a_change(&self) -> bool {
        let mut actions = self.steps.iter().filter_map(|(action, _)| action.as_ref());
        actions.any(Action::is_for_a_change)
    }

    /// What is known to be wrong with the work so far. An answer ends with it, whatever the model claims.
    pub fn caveat(&self) -> Option<&'static str> {
        let mut effects = self.steps.iter().rev().map(|(_, effect)| *effect);
        match effects.find(|effect| effect.is_a_change() || *effect == Effect::Ran) {
            Some(Effect::Broke) => Some(BROKEN),
            Some(Effect::StillFails) => Some(STILL_FAILS),
            None if self.is_for_a_change() => Some(NOTHING_CHANGED),
            _ => None,
        }
    }
}

/// An answer as the model wrote it.
pub(super) fn without_caveat(answer: &str) -> &str {
    let mut bare = [NOTHING_CHANGED, STILL_FAILS, BROKEN].into_iter();
    bare.find_map(|caveat| answer.strip_suffix(caveat))
        .unwrap_or(answer)
}

#[cfg(test)]
mod tests {
    use super::Turn;

    #[test]
    fn a_failure_must_be_debugged_only_if_its_fix_is_asked_for() {
        for (request, must_debug) in [
            ("The build fails. Can you fix it?", true),
            ("Get the unit tests passing", true),
            ("Which test fails? Don't fix anything.", false),
            ("Does make test pass?", false),
            ("How do I make it pass?", false),
            ("Fix the typo in the title", false),
        ] {
            assert_eq!(
                Turn::for_request(request).must_debug(),
                must_debug,
                "{request}"
            );
        }
    }
}
