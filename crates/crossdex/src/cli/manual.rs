//! The manual's commands and config must parse, and its links must lead somewhere.

use std::path::{Path, PathBuf};

use clap::Parser;
use crossdex_setup::config::Config;
use pulldown_cmark::{CodeBlockKind, Event, Tag, TextMergeStream};

use super::Cli;

fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let folders = ["docs", "docs/reference"].map(|folder| root.join(folder).read_dir().unwrap());
    let files = folders
        .into_iter()
        .flatten()
        .map(|entry| entry.unwrap().path())
        .chain([root.join("README.md")]);
    let pages = files.filter(|file| file.extension().is_some_and(|ending| ending == "md"));
    pages
        .map(|page| (page.clone(), std::fs::read_to_string(page).unwrap()))
        .collect()
}

fn blocks_in(page: &str, language: &str) -> Vec<String> {
    let events: Vec<_> = TextMergeStream::new(pulldown_cmark::Parser::new(page)).collect();
    let block = |pair: &[Event<'_>]| match pair {
        [
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(named))),
            Event::Text(code),
        ] if **named == *language => Some(code.to_string()),
        _ => None,
    };
    events.windows(2).filter_map(block).collect()
}

#[test]
fn commands_parse() {
    let mut count = 0;
    for (file, page) in pages() {
        for line in blocks_in(&page, "sh").concat().replace("\\\n", " ").lines() {
            let words = shlex::split(line)
                .unwrap()
                .into_iter()
                .skip_while(|word| word.contains('='));
            let words: Vec<_> = words
                .take_while(|word| !["<", ">", "|", "&&"].contains(&word.as_str()))
                .collect();
            if words.first().is_some_and(|program| program == "crossdex") {
                count += 1;
                assert!(
                    Cli::try_parse_from(words).is_ok(),
                    "{}: {line}",
                    file.display()
                );
            }
        }
    }
    assert!(count > 50, "only {count} commands were found");
}

#[test]
fn config_parses() {
    let blocks: Vec<_> = pages()
        .iter()
        .flat_map(|(_, page)| blocks_in(page, "toml"))
        .collect();
    assert!(blocks.len() > 10);
    // A project's own file has a test of its own.
    for block in blocks
        .iter()
        .filter(|block| !block.starts_with("# .crossdex.toml"))
    {
        toml::from_str::<Config>(block).unwrap_or_else(|error| panic!("{error}\n{block}"));
    }
}

#[test]
fn links_lead_somewhere() {
    let anchor = |heading: &str| {
        let words = heading
            .trim_start_matches('#')
            .trim()
            .to_lowercase()
            .replace(' ', "-");
        words.replace(
            |letter: char| !letter.is_alphanumeric() && letter != '-',
            "",
        )
    };
    let mut broken = Vec::new();
    for (file, page) in pages() {
        for event in pulldown_cmark::Parser::new(&page) {
            let Event::Start(Tag::Link { dest_url: link, .. }) = event else {
                continue;
            };
            let (path, wanted) = link.split_once('#').unwrap_or((&link, ""));
            let target = if path.is_empty() {
                file.clone()
            } else {
                file.with_file_name(path)
            };
            let has_it = |text: String| {
                wanted.is_empty()
                    || text
                        .lines()
                        .any(|line| line.starts_with('#') && anchor(line) == wanted)
            };
            if !link.starts_with("https:") && !std::fs::read_to_string(target).is_ok_and(has_it) {
                broken.push(format!("{}: {link}", file.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}
