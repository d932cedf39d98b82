//! Markdown that can hold no HTML, load nothing, and link only to the web.

use maud::{Markup, PreEscaped};
use pulldown_cmark::{Alignment, CodeBlockKind, Event, Options, Parser, Tag, TagEnd, html};
use url::Url;

pub(crate) fn markdown(text: &str) -> Markup {
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let mut links = Vec::new();
    let events = Parser::new_ext(text, options).map(|event| match event {
        Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
        Event::Start(Tag::HtmlBlock) => Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)),
        Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
        // An alignment would be an inline style, which the page's policy forbids.
        Event::Start(Tag::Table(columns)) => {
            Event::Start(Tag::Table(vec![Alignment::None; columns.len()]))
        }
        Event::Start(
            ref tag @ (Tag::Link { ref dest_url, .. } | Tag::Image { ref dest_url, .. }),
        ) => {
            let is_web =
                Url::parse(dest_url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
            let target = maud::html! { (&**dest_url) }.0;
            let note = if matches!(tag, Tag::Image { .. }) {
                "Image: "
            } else {
                ""
            };
            links.push(if is_web { "</a>" } else { "</span>" });
            Event::InlineHtml(match is_web {
                true => format!(
                    r#"<a href="{target}" target="_blank" rel="noopener noreferrer">{note}"#
                )
                .into(),
                false => format!(r#"<span class="path" title="{target}">{note}"#).into(),
            })
        }
        Event::End(TagEnd::Link | TagEnd::Image) => {
            Event::InlineHtml(links.pop().unwrap_or_default().into())
        }
        event => event,
    });
    let mut page = String::new();
    html::push_html(&mut page, events);
    PreEscaped(page)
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
                "<p><span class=\"path\" title=\"JaVaScRiPt:x\">a</span></p>\n",
            ),
            (
                "[a](/v2\"b)",
                "<p><span class=\"path\" title=\"/v2&quot;b\">a</span></p>\n",
            ),
            (
                "![a](https://example.com/\"b)",
                "<p><a href=\"https://example.com/&quot;b\" target=\"_blank\" rel=\"noopener noreferrer\">Image: a</a></p>\n",
            ),
        ] {
            assert_eq!(markdown(text).0, expected);
        }
    }
}
