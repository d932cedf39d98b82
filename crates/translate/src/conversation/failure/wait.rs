//! The wait that an error's words ask for.

use std::time::Duration;

/// The wait in phrases such as "try again in 1m2.5s" and "retry after 20 seconds".
pub(super) fn stated_wait(clues: &str) -> Option<Duration> {
    let (_, mut rest) = [
        "try again in ",
        "try again after ",
        "retry in ",
        "retry after ",
    ]
    .iter()
    .find_map(|phrase| clues.split_once(phrase))?;
    let mut seconds = None;
    loop {
        let (number, after) = rest.split_at(
            rest.find(|letter: char| !letter.is_ascii_digit() && letter != '.')
                .unwrap_or(0),
        );
        let after = after.trim_start();
        let units = [
            ("ms", 0.001),
            ("milli", 0.001),
            ("s", 1.0),
            ("m", 60.0),
            ("h", 3600.0),
            ("d", 86_400.0),
        ];
        let (Ok(number), Some((_, scale))) = (
            number.parse::<f64>(),
            units.iter().find(|(unit, _)| after.starts_with(unit)),
        ) else {
            return Duration::try_from_secs_f64(seconds?).ok();
        };
        seconds = Some(seconds.unwrap_or(0.0) + number * scale);
        rest = after.trim_start_matches(char::is_alphabetic);
    }
}
