//! The work that repositories keep of discarded jobs, and the way back to it.

use std::path::Path;

use maud::html;
use url::form_urlencoded::Serializer;

use crate::format::ago;
use crate::state::{Hosted, Reply};

/// The view that starts a job from the commit which keeps a session's work.
pub(crate) fn way_back(project: &Path, commit: &str) -> String {
    let fields = [("workspace", &*project.to_string_lossy()), ("base", commit)];
    format!(
        "#/new?{}",
        Serializer::new(String::new()).extend_pairs(fields).finish()
    )
}

pub(crate) async fn page(host: Hosted) -> Reply<String> {
    let all = host.whole.removed_work().await?;
    let page = html! {
        div.sheet {
            h1 { "Discarded work" }
            p { "A repository keeps the work of a discarded job for 30 days, as a commit." }
            ul.results {
                @for kept in &all {
                    li {
                        div.line { strong { (kept.subject) } (ago(kept.removed_at)) }
                        p.quiet { code { (format!("{:.12}", kept.commit)) } " in " (kept.project.display()) }
                        a href=(way_back(&kept.project, &kept.commit)) { "Start a job from it" }
                    }
                }
            }
            @if all.is_empty() { p.empty { "There is none." } }
        }
    };
    Ok(page.0)
}
