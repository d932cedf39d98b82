//! Markdown that can hold no HTML, load nothing, link only to the web, and lose no character.

use std::ops::Range;

use linkify::{LinkFinder, LinkKind};
use maud::{Markup, PreEscaped};
use pulldown_cmark::{Alignment, CodeBlockKind, Event, Options, Parser, Tag, TagEnd, html};
use url::Url;

/// Turns a parser's events into those that are shown.
struct Writer<'t> {
    text: &'t str,
    events: Vec<Event<'t>>,
    /// Text that the parser gave in pieces. An address may span several.
    run: String,
    /// The source up to here has been dealt with.
    done: usize,
    depth: usize,
    is_in_code: bool,
    link_ends: Vec<String>,
    /// The letters and digits that are shown.
    letters: usize,
}

fn letters_in(text: &str) -> usize {
    text.chars()
        .filter(|letter| letter.is_alphanumeric())
        .count()
}

/// Where Markdown would swallow a part of the text, that part is shown as it was written.
pub(crate) fn markdown(text: &str) -> Markup {
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let mut parsed = Parser::new_ext(text, options).into_offset_iter();
    let mut writer = Writer {
        text,
        events: Vec::new(),
        run: String::new(),
        done: 0,
        depth: 0,
        is_in_code: false,
        link_ends: Vec::new(),
        letters: 0,
    };
    while let Some((event, place)) = parsed.next() {
        if writer.depth == 0 {
            writer.show_what_was_skipped(place.start);
        }
        match event {
            Event::Start(Tag::Table(columns))
                if text[place.clone()]
                    .lines()
                    .any(|row| cells_in(row) > columns.len()) =>
            {
                parsed.find(|(event, _)| *event == Event::End(TagEnd::Table));
                writer.as_code(&text[place.clone()]);
                writer.done = place.end;
            }
            event => writer.take(event, place),
        }
    }
    writer.show_what_was_skipped(text.len());
    // Whatever else the parser has dropped.
    if writer.letters < letters_in(text) {
        return maud::html! { p.verbatim { (text) } };
    }
    let mut page = String::new();
    html::push_html(&mut page, writer.events.into_iter());
    PreEscaped(page)
}

impl<'t> Writer<'t> {
    fn push(&mut self, event: Event<'t>) {
        let run = std::mem::take(&mut self.run);
        self.letters += letters_in(&run);
        let mut finder = LinkFinder::new();
        finder.kinds(if self.is_in_code || !self.link_ends.is_empty() {
            &[]
        } else {
            &[LinkKind::Url]
        });
        for part in finder.spans(&run) {
            let text = Event::Text(part.as_str().to_owned().into());
            match part.kind().and_then(|_| start_of_link(part.as_str())) {
                Some(start) => self.events.extend([
                    Event::InlineHtml(start.into()),
                    text,
                    Event::InlineHtml("</a>".into()),
                ]),
                None => self.events.push(text),
            }
        }
        self.events.push(event);
    }

    fn push_html(&mut self, html: String) {
        self.push(Event::InlineHtml(html.into()));
    }

    fn as_code(&mut self, source: &'t str) {
        self.letters += letters_in(source);
        self.push(Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)));
        self.events
            .extend([Event::Text(source.into()), Event::End(TagEnd::CodeBlock)]);
    }

    /// Between blocks that is a link's definition.
    fn show_what_was_skipped(&mut self, until: usize) {
        for line in self
            .text
            .get(self.done..until)
            .unwrap_or_default()
            .lines()
            .filter(|line| !line.trim().is_empty())
        {
            self.push(Event::Start(Tag::Paragraph));
            self.run += line;
            self.push(Event::End(TagEnd::Paragraph));
        }
        self.done = self.done.max(until);
    }

    fn take(&mut self, event: Event<'t>, place: Range<usize>) {
        let source = &self.text[place.clone()];
        // The parser leaves out a backslash before a sign.
        if !matches!(event, Event::End(_))
            && place.start > self.done
            && self.text[..place.start].ends_with('\\')
            && !self.is_in_code
        {
            self.run.push('\\');
        }
        match event {
            Event::Start(_) => self.depth += 1,
            Event::End(_) => self.depth -= 1,
            _ => {}
        }
        self.done = self.done.max(if matches!(event, Event::Start(_)) {
            place.start
        } else {
            place.end
        });
        match event {
            // As in `&amp;`.
            Event::Text(_) if !self.is_in_code && source.starts_with('&') => self.run += source,
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => self.run += &text,
            Event::SoftBreak | Event::HardBreak => {
                self.run.extend(source.starts_with('\\').then_some('\\'));
                self.push(Event::HardBreak);
            }
            Event::Code(ref code) => {
                self.letters += letters_in(code);
                self.push(event);
            }
            Event::TaskListMarker(_) => self.run += &format!("{source} "),
            Event::Start(tag) => self.start(tag, place),
            Event::End(tag) => self.end(tag, place),
            event => self.push(event),
        }
    }

    /// The marks around this emphasis, if they are more likely a part of the text, as in `2*3*4`, `src/*.rs` or `__init__`.
    fn literal_marks(&self, tag: TagEnd, place: &Range<usize>) -> Option<&'t str> {
        let source = &self.text[place.clone()];
        let width = match tag {
            TagEnd::Emphasis => 1,
            TagEnd::Strong => 2,
            TagEnd::Strikethrough if source.starts_with("~~") => 2,
            TagEnd::Strikethrough => return Some("~"),
            _ => return None,
        };
        let marks = source.get(..width)?;
        let inner = source.trim_matches(['*', '_', '~']);
        let before = self.text[..place.start]
            .trim_end_matches(['*', '_', '~'])
            .chars()
            .next_back();
        let after = self.text[place.end..]
            .trim_start_matches(['*', '_', '~'])
            .chars()
            .next();
        let is_glued = |sign: char| sign.is_ascii_alphanumeric() || sign == '/';
        let stands_apart = !before.is_some_and(|sign| is_glued(sign) || sign == '.' || sign == ')')
            && !after.is_some_and(is_glued);
        (marks.starts_with('_') || !stands_apart || inner.ends_with('/')).then_some(marks)
    }

    fn start(&mut self, tag: Tag<'t>, place: Range<usize>) {
        if let Some(marks) = self.literal_marks(tag.to_end(), &place) {
            return self.run.push_str(marks);
        }
        let source = &self.text[place];
        match tag {
            Tag::HtmlBlock | Tag::CodeBlock(_) => {
                if let Tag::CodeBlock(CodeBlockKind::Fenced(caption)) = &tag
                    && !caption.is_empty()
                {
                    self.letters += letters_in(caption);
                    self.push_html(maud::html! { small.caption { (&**caption) } }.0);
                }
                self.push(Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)));
                self.is_in_code = true;
            }
            // A list would be numbered anew.
            Tag::Item
                if source
                    .trim_start()
                    .starts_with(|sign: char| sign.is_ascii_digit()) =>
            {
                let number: String = source
                    .trim_start()
                    .chars()
                    .take_while(char::is_ascii_digit)
                    .collect();
                self.letters += number.len();
                self.push_html(format!("<li value=\"{number}\">"));
            }
            // An alignment would be an inline style, which the page's policy forbids.
            Tag::Table(columns) => self.push(Event::Start(Tag::Table(vec![
                Alignment::None;
                columns.len()
            ]))),
            Tag::Link {
                ref dest_url,
                ref title,
                ref id,
                ..
            }
            | Tag::Image {
                ref dest_url,
                ref title,
                ref id,
                ..
            } => {
                // A phone cannot hover, so the target is written out unless the words are it.
                let is_plain = source == format!("<{dest_url}>")
                    || source == format!("[{dest_url}]({dest_url})");
                let note = Vec::from_iter(
                    [&**id, dest_url, title]
                        .into_iter()
                        .filter(|part| !part.is_empty()),
                )
                .join(" ");
                self.letters += if source.starts_with('<') {
                    0
                } else {
                    letters_in(&note)
                };
                let start = start_of_link(dest_url);
                let end = maud::html! { @if start.is_some() { (PreEscaped("</a>")) } @if !is_plain { " " small { "(" (note) ")" } } };
                self.push_html(
                    start.unwrap_or_default()
                        + if matches!(tag, Tag::Image { .. }) {
                            "Image: "
                        } else {
                            ""
                        },
                );
                self.link_ends.push(end.0);
            }
            tag => self.push(Event::Start(tag)),
        }
    }

    fn end(&mut self, tag: TagEnd, place: Range<usize>) {
        if let Some(marks) = self.literal_marks(tag, &place) {
            return self.run.push_str(marks);
        }
        match tag {
            TagEnd::HtmlBlock | TagEnd::CodeBlock => {
                self.push(Event::End(TagEnd::CodeBlock));
                self.is_in_code = false;
            }
            TagEnd::Link | TagEnd::Image => {
                self.push_html(self.link_ends.last().cloned().unwrap_or_default());
                self.link_ends.pop();
            }
            tag => self.push(Event::End(tag)),
        }
    }
}

fn cells_in(row: &str) -> usize {
    row.replace("\\|", "")
        .trim_start_matches([' ', '>'])
        .trim()
        .trim_matches('|')
        .split('|')
        .count()
}

/// `None` unless it leads to the web.
fn start_of_link(target: &str) -> Option<String> {
    Url::parse(target)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))?;
    let target = maud::html! { (target) }.0;
    Some(format!(
        r#"<a href="{target}" target="_blank" rel="noopener noreferrer">"#
    ))
}

#[cfg(test)]
mod tests {
    use super::markdown;

    #[test]
    fn text_stays_text() {
        for (text, expected) in [
            (
                "**a** <b onclick=x>",
                "<p><strong>a</strong> &lt;b onclick=x&gt;</p>\n",
            ),
            (
                "<script>x</script>",
                "<pre><code>&lt;script&gt;x&lt;/script&gt;</code></pre>\n",
            ),
            (
                "[a](JaVaScRiPt:x)",
                "<p>a <small>(JaVaScRiPt:x)</small></p>\n",
            ),
            ("[a](/v2\"b)", "<p>a <small>(/v2&quot;b)</small></p>\n"),
            (
                "src/__init__.py\nsrc/_a_.py",
                "<p>src/__init__.py<br />\nsrc/_a_.py</p>\n",
            ),
            (
                "|a|\n|-|\n|`b | c`|",
                "<pre><code>|a|\n|-|\n|`b | c`|</code></pre>\n",
            ),
            (
                "![a](https://example.com/\"b)",
                "<p><a href=\"https://example.com/&quot;b\" target=\"_blank\" rel=\"noopener noreferrer\">Image: a</a> <small>(https://example.com/&quot;b)</small></p>\n",
            ),
        ] {
            assert_eq!(markdown(text).0, expected);
        }
    }

    fn shown(text: &str) -> String {
        let page = markdown(text).0;
        let outside_tags = page
            .split('<')
            .map(|part| part.split_once('>').map_or(part, |(_, text)| text));
        let entities = [
            ("&lt;", "<"),
            ("&gt;", ">"),
            ("&quot;", "\""),
            ("&amp;", "&"),
        ];
        entities
            .iter()
            .fold(String::from_iter(outside_tags), |text, (name, sign)| {
                text.replace(name, sign)
            })
    }

    /// Each of these must come out as it went in, wherever it stands.
    const AS_TYPED: [&str; 12] = [
        "2*3*4",
        "src/*.rs and tests/*.rs",
        r"C:\Users\me\.config",
        r"\\server\*",
        "**/*.py",
        "a**b**c",
        "~/a and b~",
        "&amp; &#65;",
        "__init__",
        "https://example.com/a_b_c?d=1&e=2",
        "<T>",
        "f(*args)",
    ];

    #[test]
    fn no_character_is_lost() {
        let frames = [
            "§",
            "- §",
            "1. §",
            "> §",
            "# §",
            "**bold** § *soft*",
            "|a|\n|-|\n|§|",
            "```rust\n§\n```",
            "[1]: http://a.test/\n\n§",
        ];
        let mut random = fastrand::Rng::with_seed(17);
        for _ in 0..2000 {
            let parts = [(); 3].map(|()| AS_TYPED[random.usize(..AS_TYPED.len())]);
            let line = format!("see {} then", parts.join(" or "));
            let text = frames[random.usize(..frames.len())].replace('§', &line);
            assert!(
                shown(&text).contains(&line),
                "{text} became {}",
                markdown(&text).0
            );
        }
        for text in [
            "[1]: https://example.com/only",
            "- [1]: https://example.com/only",
        ] {
            assert!(shown(text).contains("[1]: https://example.com/only"));
        }
    }

    #[test]
    fn formatting_still_shows() {
        let page =
            markdown("~~old~~ *soft*, **Note:** `a` https://example.com/a_b.\n\n3. a\n7. b").0;
        for part in [
            "<del>old</del> <em>soft</em>, <strong>Note:</strong>",
            ">https://example.com/a_b</a>.",
            "<li value=\"7\">",
        ] {
            assert!(page.contains(part), "{part} is not in {page}");
        }
    }
}
