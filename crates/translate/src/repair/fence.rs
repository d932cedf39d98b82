//! Models put JSON in a code block, though nobody asked for one.

/// The inside of a text that is one code block, or else the text.
pub(crate) fn unfenced(text: &str) -> &str {
    let inside = || {
        text.trim()
            .strip_prefix("```")?
            .strip_suffix("```")?
            .split_once('\n')
    };
    inside().map_or(text, |(_language, code)| code)
}
