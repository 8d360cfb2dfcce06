//! Puts the script together from the files in `src/`, starting at `main.lua`.
//!
//! A line `--#include FILE` stands for that file. A line `--#shortcut` stands for `shortcut.lua`, once for each
//! algorithm, with that algorithm's functions written out in place.

mod inline;

use std::path::Path;
use std::{env, fs};

/// The algorithms that have a shortcut, by their code in keys. The most used comes first.
const ALGORITHMS: [(&str, &str); 5] = [
    ("sl", "algorithms/sliding_log.lua"),
    ("fw", "algorithms/fixed_window.lua"),
    ("tb", "algorithms/token_bucket.lua"),
    ("hy", "algorithms/hybrid.lua"),
    ("sw", "algorithms/sliding_window.lua"),
];

fn read(file: &str) -> String {
    fs::read_to_string(Path::new("src").join(file)).unwrap_or_else(|error| panic!("cannot read {file}: {error}"))
}

fn assemble(file: &str) -> String {
    let expand = |line: &str| match line.trim().split_once("--#") {
        Some(("", "shortcut")) => shortcuts(),
        Some(("", directive)) => assemble(directive.trim_start_matches("include ")),
        _ => format!("{line}\n"),
    };
    read(file).lines().map(expand).collect()
}

/// Lua that takes the shortcut of the algorithm whose code is in `shortcut`.
fn shortcuts() -> String {
    let branches = ALGORITHMS.map(|(code, _)| format!("if shortcut == '{code}' then\n{}", inline::shortcut(code)));
    // The linter sees the same lines in the files that they come from.
    format!("-- luacheck: push ignore 2.. 3.. 4.. 5.. 6..\n{}end\n-- luacheck: pop\n", branches.join("else"))
}

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=src");
    let folder = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    fs::write(Path::new(&folder).join("script.lua"), assemble("main.lua"))
}
