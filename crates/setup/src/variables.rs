//! Environment variables as people set them: an empty one is unset, and stray spaces do not count.

use std::fmt::Display;
use std::str::FromStr;

use anyhow::{Result, anyhow};

/// The value of a variable, unless it is unset or blank.
pub fn variable(name: &str) -> Option<String> {
    Some(std::env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
}

/// The flag if it was given, and otherwise the variable.
pub fn flag_or_variable<T: FromStr<Err: Display>>(
    flag: Option<T>,
    name: &str,
) -> Result<Option<T>> {
    let from_variable = || {
        variable(name).map(|value| {
            value
                .parse()
                .map_err(|error| anyhow!("the variable {name} is wrong: {error}"))
        })
    };
    flag.map(Ok).or_else(from_variable).transpose()
}
