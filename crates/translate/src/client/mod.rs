//! One folder for each wire that callers speak: a parser into a `Request`, and a writer of
//! `ReplyEvent`s.

pub mod responses;
