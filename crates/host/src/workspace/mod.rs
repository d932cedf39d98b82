//! A session's folder: making one from a manifest, moving files in and out, and running commands in it.

pub mod exec;
pub mod files;
pub mod managed;
pub mod manifest;
pub mod reserve;
