//! Syntax colours, as classes, since the page's policy forbids inline styles.

use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

use syntect::easy::ScopeRangeIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

/// A grammar may take very long on a longer line.
const LONGEST_LINE: usize = 1000;

static GRAMMARS: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);
/// The class of each kind of scope. The innermost that has one wins.
static CLASSES: LazyLock<Vec<(Scope, &str)>> = LazyLock::new(|| {
    let classes = [
        ("comment", "c"),
        ("string", "s"),
        ("constant", "n"),
        ("keyword.operator", ""),
        ("keyword", "k"),
        ("storage", "k"),
        ("entity.name", "f"),
        ("support", "f"),
        ("markup.heading", "k"),
    ];
    classes
        .into_iter()
        .filter_map(|(scope, class)| Some((Scope::new(scope).ok()?, class)))
        .collect()
});

/// Reads the lines of one side of a hunk, in order.
#[derive(Clone)]
pub(super) struct Painter(Option<(ParseState, ScopeStack)>);

impl Painter {
    /// One that colours nothing.
    pub fn plain() -> Self {
        Self(None)
    }

    /// One for the language that this file's name stands for.
    pub fn of(path: &str) -> Self {
        let path = Path::new(path);
        let mut names = [path.file_name(), path.extension()].into_iter().flatten();
        let grammar = names.find_map(|name| GRAMMARS.find_syntax_by_extension(name.to_str()?));
        Self(grammar.map(|grammar| (ParseState::new(grammar), ScopeStack::new())))
    }

    /// The parts of the next line that have a class.
    pub fn paint(&mut self, line: &str) -> Vec<(Range<usize>, &'static str)> {
        let Some((state, scopes)) = self.0.as_mut().filter(|_| line.len() <= LONGEST_LINE) else {
            return Vec::new();
        };
        let whole = format!("{line}\n");
        let steps = state.parse_line(&whole, &GRAMMARS).unwrap_or_default();
        let class_of = |scope: &Scope| CLASSES.iter().find(|(kind, _)| kind.is_prefix_of(*scope));
        let mut parts = Vec::new();
        for (range, step) in ScopeRangeIterator::new(&steps, &whole) {
            let _ = scopes.apply(step);
            let range = range.start..range.end.min(line.len());
            if let Some((_, class)) = scopes
                .as_slice()
                .iter()
                .rev()
                .find_map(class_of)
                .filter(|_| !range.is_empty())
            {
                parts.push((range, *class));
            }
        }
        parts
    }
}
