//! The connections that a seal has refused.

use tokio::sync::watch;

/// A program may try a new name with each request.
const MOST: usize = 20;

/// What a seal has refused so far, in words and each once. Clones share the list.
#[derive(Clone, Default)]
pub struct Refusals(watch::Sender<Vec<String>>);

impl Refusals {
    pub(super) fn add(&self, words: &str) {
        self.0.send_if_modified(|all| {
            let entry = match all.len() {
                _ if all.iter().any(|earlier| earlier == words) => return false,
                ..MOST => words,
                MOST => "The seal has refused more hosts, which are not listed.",
                _ => return false,
            };
            all.push(entry.to_owned());
            true
        });
    }

    /// All of them.
    pub fn all(&self) -> Vec<String> {
        self.0.borrow().clone()
    }

    /// Waits for the one at this place in the list.
    pub async fn at(&self, place: usize) -> String {
        let mut changes = self.0.subscribe();
        let all = changes.wait_for(|all| all.len() > place).await;
        all.map(|all| all[place].clone()).unwrap_or_default()
    }
}
