//! Markdown that can hold no HTML, load nothing, and link only to the web.

use maud::{Markup, PreEscaped};
use pulldown_cmark::{Alignment, CodeBlockKind, Event, Options, Parser, Tag, TagEnd, html};
use url::Url;

/// Where Markdown would swallow a part of the text, that part is shown as it was written.
pub(crate) fn markdown(text: &str) -> Markup {
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let mut parsed = Parser::new_ext(text, options).into_offset_iter();
    let mut events = Vec::new();
    let mut link_ends = Vec::new();
    let code = || Event::Start(Tag::CodeBlock(CodeBlockKind::Indented));
    while let Some((event, place)) = parsed.next() {
        let source = &text[place];
        let shown = match event {
            Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
            Event::Start(Tag::HtmlBlock) => code(),
            Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
            Event::SoftBreak => Event::HardBreak,
            // As in `__init__.py`.
            Event::Start(Tag::Strong) | Event::End(TagEnd::Strong) if source.starts_with('_') => {
                Event::Text("__".into())
            }
            Event::Start(Tag::Emphasis) | Event::End(TagEnd::Emphasis)
                if source.starts_with('_') =>
            {
                Event::Text("_".into())
            }
            Event::Start(Tag::Table(columns))
                if source.lines().any(|row| cells_in(row) > columns.len()) =>
            {
                parsed.find(|(event, _)| *event == Event::End(TagEnd::Table));
                events.extend([code(), Event::Text(source.into())]);
                Event::End(TagEnd::CodeBlock)
            }
            // An alignment would be an inline style, which the page's policy forbids.
            Event::Start(Tag::Table(columns)) => {
                Event::Start(Tag::Table(vec![Alignment::None; columns.len()]))
            }
            Event::Start(
                ref tag @ (Tag::Link { ref dest_url, .. } | Tag::Image { ref dest_url, .. }),
            ) => {
                let (start, end) = link(dest_url, source);
                link_ends.push(end);
                Event::InlineHtml(
                    (start
                        + if matches!(tag, Tag::Image { .. }) {
                            "Image: "
                        } else {
                            ""
                        })
                    .into(),
                )
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                Event::InlineHtml(link_ends.pop().unwrap_or_default().into())
            }
            event => event,
        };
        events.push(shown);
    }
    let mut page = String::new();
    html::push_html(&mut page, events.into_iter());
    PreEscaped(page)
}

fn cells_in(row: &str) -> usize {
    row.replace("\\|", "")
        .trim_start_matches([' ', '>'])
        .trim()
        .trim_matches('|')
        .split('|')
        .count()
}

/// The HTML around a link's words. A phone cannot hover, so the target is written out unless the words are it.
fn link(target: &str, source: &str) -> (String, String) {
    let is_plain = source == format!("<{target}>") || source == format!("[{target}]({target})");
    let note = maud::html! { @if !is_plain { " " small { "(" (target) ")" } } }.0;
    if !Url::parse(target).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
        return (String::new(), note);
    }
    let target = maud::html! { (target) }.0;
    (
        format!(r#"<a href="{target}" target="_blank" rel="noopener noreferrer">"#),
        format!("</a>{note}"),
    )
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
}
