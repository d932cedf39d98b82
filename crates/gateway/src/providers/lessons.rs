//! What refusals have taught of one provider's models.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crossdex_translate::{Cure, Lesson, Quirk};
use serde_json::json;
use tokio::time::Instant;

/// Clients choose model names and values, so what is kept needs bounds.
const MOST_MODELS: usize = 4096;
const MOST_FOR_A_MODEL: usize = 1024;
const GUESS_LASTS: Duration = Duration::from_secs(3600);

type ByModel = HashMap<String, Vec<(Lesson, Instant)>>;

#[derive(Default)]
pub(crate) struct Lessons(Mutex<ByModel>);

impl Lessons {
    fn by_model(&self) -> MutexGuard<'_, ByModel> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The oldest first.
    pub fn of(&self, model: &str) -> Vec<Lesson> {
        let mut by_model = self.by_model();
        let Some(lessons) = by_model.get_mut(model) else {
            return Vec::new();
        };
        lessons.retain(|(lesson, learned)| !lesson.is_guess || learned.elapsed() < GUESS_LASTS);
        lessons.iter().map(|(lesson, _)| lesson.clone()).collect()
    }

    pub fn add(&self, model: &str, lesson: Lesson) {
        let mut by_model = self.by_model();
        if by_model.len() == MOST_MODELS && !by_model.contains_key(model) {
            return;
        }
        let lessons = by_model.entry(model.to_owned()).or_default();
        lessons.retain(|(known, _)| *known != lesson);
        if lessons.len() == MOST_FOR_A_MODEL {
            let of_one_thread = lessons.iter().position(|(known, _)| !known.is_general());
            lessons.remove(of_one_thread.unwrap_or(0));
        }
        lessons.push((lesson, Instant::now()));
    }
}

/// The lines of a model's table in the config file that make these cures permanent.
pub fn config_lines<'c>(cures: impl IntoIterator<Item = &'c Cure>) -> Vec<String> {
    let (mut quirks, mut changes, mut efforts) = (Vec::new(), Vec::new(), Vec::new());
    for cure in cures.into_iter().filter(|cure| cure.is_about_the_model()) {
        match cure {
            Cure::Quirk(quirk) => quirks.push(quirk.name().to_owned()),
            Cure::Translate => quirks.push(format!("-{}", Quirk::PassThrough.name())),
            Cure::Rebuild(_) => {}
            Cure::Change(change) => changes.push(change.to_string()),
            Cure::Efforts(ladder) => {
                efforts = ladder
                    .iter()
                    .map(|effort| effort.name().to_owned())
                    .collect()
            }
        }
    }
    let lists = [
        ("quirks", quirks),
        ("changes", changes),
        ("efforts", efforts),
    ]
    .into_iter();
    lists
        .filter(|(_, list)| !list.is_empty())
        .map(|(key, list)| {
            format!(
                "{key} = {}",
                json!(indexmap::IndexSet::<_>::from_iter(list))
            )
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_what_was_found_by_trying_expires() {
        let lessons = Lessons::default();
        let [told, guessed] = [false, true].map(|is_guess| Lesson {
            is_guess,
            ..Lesson::of_a_reply(Quirk::PlainSchemas.into())
        });
        lessons.add("m", told.clone());
        lessons.add("m", guessed.clone());
        assert_eq!(lessons.of("m"), [told.clone(), guessed]);
        tokio::time::advance(GUESS_LASTS).await;
        assert_eq!(lessons.of("m"), [told]);
    }
}
