//! A session's folder: making one from a manifest or as a git worktree, moving files in and out,
//! running commands in it, and merging it.

pub mod changes;
pub mod exec;
pub mod files;
pub mod git;
pub mod managed;
pub mod manifest;
pub mod merge;
pub mod worktree;
