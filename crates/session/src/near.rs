//! The name that a user may have meant.

/// A question to put after an error, with a space before it. It is empty if no name is near.
pub fn did_you_mean<'n>(written: &str, names: impl IntoIterator<Item = &'n str>) -> String {
    let written = format!("{:.200}", written.trim().to_lowercase());
    let distance = |name: &str| {
        let name = name.to_lowercase();
        let bare = name.split_once('/').map_or(&*name, |(_, bare)| bare);
        strsim::damerau_levenshtein(&name, &written)
            .min(strsim::damerau_levenshtein(bare, &written))
    };
    let nearest = names
        .into_iter()
        .map(|name| (distance(name), name))
        .min_by_key(|(distance, _)| *distance);
    match nearest {
        Some((distance, name)) if distance <= 2.min(written.len() / 3) => {
            format!(" (did you mean {name}?)")
        }
        _ => String::new(),
    }
}
