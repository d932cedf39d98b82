//! Imports run one way: in each crate, no two modules of one parent use each other, directly or through others.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};

type Module = Vec<String>;

/// Each module, with those beside it that it or its children name.
type Uses = BTreeMap<Module, BTreeSet<Module>>;

/// Adds the paths that begin at the start of these tokens. Braces give several.
fn paths_at(tokens: &[TokenTree], mut path: Module, found: &mut Vec<Module>) {
    for token in tokens {
        match token {
            TokenTree::Punct(sign) if sign.as_char() == ':' => {}
            TokenTree::Ident(name) if name == "as" => break,
            TokenTree::Ident(name) if name == "super" => drop(path.pop()),
            TokenTree::Ident(name) if name == "crate" => path.clear(),
            TokenTree::Ident(name) => path.push(name.to_string()),
            TokenTree::Group(group) if group.delimiter() == proc_macro2::Delimiter::Brace => {
                let inside = Vec::from_iter(group.stream());
                for branch in inside.split(|token| token.to_string() == ",") {
                    paths_at(branch, path.clone(), found);
                }
                return;
            }
            _ => break,
        }
    }
    found.push(path);
}

/// The paths from `crate` or `super` in a module's code, less its tests.
fn paths_in(code: TokenStream, module: &Module, found: &mut Vec<Module>) {
    let tokens = Vec::from_iter(code);
    let is_colon = |place: usize| matches!(tokens.get(place), Some(TokenTree::Punct(sign)) if sign.as_char() == ':');
    for (place, token) in tokens.iter().enumerate() {
        let is_first = place < 2 || !is_colon(place - 1) || !is_colon(place - 2);
        match token {
            TokenTree::Ident(name)
                if (name == "crate" || name == "super") && is_first && is_colon(place + 1) =>
            {
                paths_at(&tokens[place..], module.clone(), found);
            }
            TokenTree::Group(_)
                if place > 0
                    && matches!(&tokens[place - 1], TokenTree::Ident(name) if name.to_string().ends_with("tests")) =>
                {}
            TokenTree::Group(group) => paths_in(group.stream(), module, found),
            _ => {}
        }
    }
}

fn uses_in(source: &Path) -> Uses {
    let mut files = BTreeMap::new();
    for file in walkdir::WalkDir::new(source).into_iter().flatten() {
        let inside = file.path().strip_prefix(source).unwrap().to_str().unwrap();
        if let Some(name) = inside
            .strip_suffix(".rs")
            .filter(|name| !name.ends_with("tests"))
        {
            let names = name
                .split('/')
                .filter(|name| !["mod", "lib", "main"].contains(name));
            files.insert(
                Module::from_iter(names.map(str::to_owned)),
                std::fs::read_to_string(file.path()).unwrap(),
            );
        }
    }
    let mut uses = Uses::new();
    for (module, code) in &files {
        let mut paths = Vec::new();
        paths_in(code.parse().unwrap(), module, &mut paths);
        for path in paths {
            let shared = module
                .iter()
                .zip(&path)
                .take_while(|(one, other)| one == other)
                .count();
            if let (Some(user), Some(used)) = (module.get(..=shared), path.get(..=shared))
                && files.contains_key(used)
            {
                uses.entry(user.to_vec()).or_default().insert(used.to_vec());
            }
        }
    }
    uses
}

fn leads_back(uses: &Uses, start: &Module) -> bool {
    let mut seen = BTreeSet::new();
    let mut open = vec![start];
    while let Some(module) = open.pop() {
        open.extend(
            uses.get(module)
                .into_iter()
                .flatten()
                .filter(|next| seen.insert(*next)),
        );
    }
    seen.contains(start)
}

#[test]
fn no_crate_has_a_cycle() {
    let mut in_cycles = Vec::new();
    let mut count = 0;
    for folder in std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(".."))
        .unwrap()
        .flatten()
    {
        let uses = uses_in(&folder.path().join("src"));
        count += uses.len();
        for (module, used) in uses.iter().filter(|(module, _)| leads_back(&uses, module)) {
            let others: Vec<_> = used
                .iter()
                .filter(|other| leads_back(&uses, other))
                .filter_map(|other| other.last())
                .collect();
            in_cycles.push(format!(
                "{}: {} uses {others:?}",
                folder.file_name().display(),
                module.join("::")
            ));
        }
    }
    assert!(count > 100, "only {count} modules were read");
    assert!(in_cycles.is_empty(), "{}", in_cycles.join("\n"));
}
