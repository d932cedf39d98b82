//! The host's messages without their advice for a terminal. The page has controls of its own for that.
//!
//! A message says what is so first. Each piece of advice is a later clause, which names a command or a flag.
//! Old messages are stored with their advice, so it is taken out here and not where they are written.

const COMMANDS: [&str; 4] = [
    "`crossdex sessions ",
    "`crossdex trigger ",
    "`merge ",
    "`git branch`",
];
const FLAGS: [&str; 11] = [
    "--allow-host",
    "--as-it-is",
    "--base",
    "--branch",
    "--daily-runs",
    "--force",
    "--into",
    "--max-cost",
    "--model",
    "--on",
    "--sandbox",
];

fn is_advice(clause: &str) -> bool {
    COMMANDS.iter().any(|command| clause.contains(command))
        || clause
            .split([' ', ',', '.', ';', '`'])
            .any(|word| FLAGS.contains(&word))
}

pub(crate) fn for_the_page(message: &str) -> String {
    let mut kept = String::new();
    let mut clause = String::new();
    for word in message.split_inclusive(' ') {
        clause += word;
        if word.ends_with(". ") || word.ends_with("; ") {
            keep(&mut kept, std::mem::take(&mut clause));
        }
    }
    keep(&mut kept, clause);
    match kept.len() == message.len() {
        true => kept,
        false => format!("{}.", kept.trim_end_matches([' ', ';', '.'])),
    }
}

fn keep(kept: &mut String, clause: String) {
    if kept.is_empty() || !is_advice(&clause) {
        *kept += &clause;
    }
}

#[cfg(test)]
mod tests {
    use crossdex_session::{LimitKind, LimitReached};

    use super::for_the_page;

    #[test]
    fn facts_stay_and_advice_for_a_terminal_goes() {
        let limit = LimitReached::new(LimitKind::SessionCost, 2.5, "work");
        assert_eq!(
            for_the_page(&limit.message),
            "Stopped at the session's cost limit of $2.5."
        );
        assert_eq!(
            for_the_page("its target x is gone; name another branch with --into"),
            "its target x is gone."
        );
        let of_a_provider = "too long. Start the server with --ctx-size; or --once";
        assert_eq!(for_the_page(of_a_provider), of_a_provider);
    }
}
