//! Repairs inside the file operations of a patch.

pub(super) const BEGIN: &str = "*** Begin Patch";
pub(super) const END: &str = "*** End Patch";

#[derive(Debug, PartialEq)]
pub(super) enum Marker<'a> {
    Begin,
    End,
    Add(&'a str),
    Update(&'a str),
    Delete(&'a str),
    Move(&'a str),
    EndOfFile,
}

impl<'a> Marker<'a> {
    pub fn of(line: &'a str) -> Option<Self> {
        let text = line.strip_prefix("***")?.trim();
        let (verb, path) = text
            .split_once(':')
            .unwrap_or((text.trim_end_matches(['*', ' ']), ""));
        let path = path.strip_suffix(" ***").unwrap_or(path).trim();
        Some(match (verb.to_ascii_lowercase().as_str(), path) {
            ("begin patch", "") => Self::Begin,
            ("end patch", "") => Self::End,
            ("end of file", "") => Self::EndOfFile,
            (_, "") => return None,
            ("add file" | "create file", _) => Self::Add(path),
            ("update file", _) => Self::Update(path),
            ("delete file", _) => Self::Delete(path),
            ("move to", _) => Self::Move(path),
            _ => return None,
        })
    }

    pub fn line(&self) -> String {
        match self {
            Self::Begin => BEGIN.to_owned(),
            Self::End => END.to_owned(),
            Self::Add(path) => format!("*** Add File: {path}"),
            Self::Update(path) => format!("*** Update File: {path}"),
            Self::Delete(path) => format!("*** Delete File: {path}"),
            Self::Move(path) => format!("*** Move to: {path}"),
            Self::EndOfFile => "*** End of File".to_owned(),
        }
    }
}

/// `None` if the lines are not file operations, or a repair would have to guess.
pub(super) fn repair(lines: &[String]) -> Option<Vec<String>> {
    let opens = |line: &str| {
        matches!(
            Marker::of(line),
            Some(Marker::Add(_) | Marker::Update(_) | Marker::Delete(_))
        )
    };
    let first = lines.iter().position(|line| !line.trim().is_empty())?;
    let mut out = Vec::with_capacity(lines.len());
    for operation in lines[first..].chunk_by(|_, next| !opens(next)) {
        let (header, body) = operation.split_first()?;
        let marker = Marker::of(header)?;
        out.push(marker.line());
        let body: Vec<&str> = body
            .iter()
            .map(String::as_str)
            .filter(|line| !line.starts_with("\\ No newline"))
            .collect();
        match marker {
            Marker::Add(_) => add(&body, &mut out)?,
            Marker::Update(_) => update(&body, &mut out)?,
            // With lines listed, the model may mean to delete only those.
            Marker::Delete(_) if body.iter().all(|line| line.trim().is_empty()) => {}
            _ => return None,
        }
    }
    Some(out)
}

fn without_diff_headers<'l>(lines: &'l [&'l str]) -> &'l [&'l str] {
    match lines {
        [old, new, rest @ ..]
            if old.starts_with("--- ")
                && new.starts_with("+++ ")
                && rest.first().is_some_and(|line| line.starts_with("@@")) =>
        {
            rest
        }
        all => all,
    }
}

fn add(lines: &[&str], out: &mut Vec<String>) -> Option<()> {
    let mut lines = without_diff_headers(lines);
    if let [first, rest @ ..] = lines
        && (first.trim_end() == "@@" || has_line_numbers(first))
    {
        lines = rest;
    }
    while let [rest @ .., last] = lines
        && (last.trim().is_empty() || Marker::of(last) == Some(Marker::EndOfFile))
    {
        lines = rest;
    }
    let signed = |line: &&str| line.starts_with('+');
    let mut written = lines.iter().filter(|line| !line.trim().is_empty());
    let is_clear = if lines.iter().any(signed) {
        // Outside the signed lines, one without a sign may be prose. Among them, it may be a
        // diff's.
        written.clone().next().is_some_and(signed)
            && lines.last().is_some_and(signed)
            && !written.any(|line| line.starts_with(['-', ' ']) || is_markup(line))
    } else {
        !lines.first().is_some_and(|line| line.starts_with("```"))
            && !written.any(|line| is_markup(line))
    };
    if !is_clear {
        return None;
    }
    out.extend(lines.iter().map(|line| {
        if signed(line) {
            (*line).to_owned()
        } else {
            format!("+{line}")
        }
    }));
    Some(())
}

/// Whether a line without a sign may be a misspelt marker or a chunk's header.
fn is_markup(line: &str) -> bool {
    let words = line
        .trim()
        .trim_start_matches(['*', ' '])
        .to_ascii_lowercase();
    line.trim_start().starts_with("***") || line.starts_with("@@") || words.starts_with("end patch")
}

fn update(mut lines: &[&str], out: &mut Vec<String>) -> Option<()> {
    if let [first, rest @ ..] = lines
        && let Some(moved @ Marker::Move(_)) = Marker::of(first)
    {
        out.push(moved.line());
        lines = rest;
    }
    let chunks: Vec<_> = without_diff_headers(lines)
        .chunk_by(|_, next| !next.starts_with("@@"))
        .collect();
    for (index, chunk) in chunks.iter().enumerate() {
        let (&header, changes) = chunk.split_first()?;
        let anchor = anchor_of(header, &chunks[..=index]);
        let is_bare = anchor.is_some_and(|anchor| anchor.trim().trim_matches('@').is_empty());
        let repaired = match anchor {
            None => vec![header.to_owned()],
            Some(_) if changes.is_empty() && is_bare && chunks.len() > 1 => vec![],
            // Codex takes one anchor per chunk. A chunk that only keeps the outer one moves the
            // search on just as well.
            Some(anchor) if changes.is_empty() && index + 1 < chunks.len() => {
                vec![
                    "@@".to_owned(),
                    format!(" {}", anchor.strip_prefix(' ').unwrap_or(anchor)),
                ]
            }
            Some(_) if header.trim_end() == "@@" => vec![header.to_owned()],
            Some(_) if is_bare => vec!["@@".to_owned()],
            Some(anchor) => vec![format!("@@ {}", anchor.strip_prefix(' ').unwrap_or(anchor))],
        };
        // A chunk with nothing to match lands at the end of the file, whatever its header meant.
        let only_adds =
            !changes.is_empty() && !changes.iter().any(|line| line.starts_with([' ', '-']));
        if only_adds && repaired != [header] {
            return None;
        }
        out.extend(repaired);
        out.extend(changes.iter().map(|line| {
            Marker::of(line).map_or_else(|| (*line).to_owned(), |marker| marker.line())
        }));
    }
    Some(())
}

/// What a chunk's header says to look for. `so_far` ends with that chunk.
fn anchor_of<'l>(header: &'l str, so_far: &[&[&str]]) -> Option<&'l str> {
    let anchor = header.strip_prefix("@@")?;
    if !has_line_numbers(header) {
        return Some(anchor.strip_suffix(" @@").unwrap_or(anchor));
    }
    // A diff names the enclosing function in each hunk, but Codex searches only forward of what it
    // has matched.
    let function = anchor.split_once("@@").map_or("", |(_, function)| function);
    let is_passed =
        |line: &&str| !std::ptr::eq(*line, header) && line.trim_end().ends_with(function.trim());
    let mut recent = so_far.iter().rev().take(2).copied().flatten();
    Some(if recent.any(is_passed) { "" } else { function })
}

fn has_line_numbers(line: &str) -> bool {
    let mut words = line.split_whitespace();
    let range = |word: Option<&str>, sign| {
        word.and_then(|word| word.strip_prefix(sign))
            .is_some_and(|range| range.split(',').all(|n| n.parse::<u64>().is_ok()))
    };
    words.next() == Some("@@") && range(words.next(), '-') && range(words.next(), '+')
}
