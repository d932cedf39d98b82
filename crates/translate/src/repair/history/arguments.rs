//! An earlier call's input as the JSON object that every wire demands.

use crate::conversation::{FREEFORM_ARGUMENT, Input, Notices};
use crate::json::{Text, is_object};

/// A client keeps broken arguments byte for byte, and providers refuse them for the rest of the thread.
pub(super) fn of<'a>(input: Input<'a>, notices: &mut Notices) -> Text<'a> {
    let field = match input {
        Input::Freeform(text) => {
            return wrapped(FREEFORM_ARGUMENT, &text.text().unwrap_or_default());
        }
        Input::Arguments(field) => field,
    };
    let text = match (field.text(), field.0.unwrap_or_default()) {
        (Some(text), _) => text,
        (None, object) if object.starts_with('{') => return Text::plain(object),
        (None, other) => Text::plain(other),
    };
    if text.is_blank() {
        Text::plain("{}")
    } else if is_object(&text.decode()) {
        text
    } else {
        notices.add("wrapped an earlier call's broken arguments in a JSON object");
        wrapped("invalid_arguments", &text)
    }
}

fn wrapped(key: &str, text: &Text<'_>) -> Text<'static> {
    Text::plain(&format!("{{\"{key}\":\"{}\"}}", text.escaped()))
}
