//! Holds the README and docs/ to the code.

use std::path::{Path, PathBuf};

use ratelimit_actix::RateLimiterOptions;

fn pages() -> Vec<(PathBuf, String)> {
    let docs = std::fs::read_dir("docs").unwrap().map(|entry| entry.unwrap().path());
    let paths = docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    let paths = paths.chain(["README.md".into(), "CONTRIBUTING.md".into()]);
    paths.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

/// Each fenced block's language and text.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'))
}

fn load(extension: &str, text: &str) -> RateLimiterOptions {
    let file = tempfile::Builder::new().suffix(&format!(".{extension}")).tempfile().unwrap();
    std::fs::write(&file, text).unwrap();
    RateLimiterOptions::load(&file).unwrap_or_else(|error| panic!("{error}, in\n{text}"))
}

#[test]
fn every_config_snippet_loads_and_every_rust_snippet_is_a_doctest() {
    let mut loaded = 0;
    for (path, page) in pages() {
        for (language, text) in blocks(&page) {
            if language.starts_with("rust") {
                assert!(
                    include_str!("../src/lib.rs").contains(path.to_str().unwrap()),
                    "{path:?} is not in src/lib.rs"
                );
            }
            // scripts/check-packages builds the README's manifest.
            if matches!(language, "toml" | "jsonc") && !text.starts_with("[dependencies]") {
                load(language, text);
                loaded += 1;
            }
        }
    }
    assert!(loaded >= 6);
}

#[test]
fn the_documented_defaults_are_the_defaults() {
    let (language, text) = blocks(include_str!("../docs/options.md")).next().unwrap();
    assert_eq!(load(language, text), RateLimiterOptions::new("redis://127.0.0.1:6379".parse().unwrap()));
}

#[test]
fn every_link_leads_somewhere() {
    for (path, page) in pages() {
        for link in page.split("](").skip(1).map(|rest| rest.split([')', '#']).next().unwrap()) {
            let exists = link.starts_with("https://") || path.parent().unwrap_or(Path::new("")).join(link).exists();
            assert!(exists || link.is_empty(), "{path:?} links to {link}");
        }
    }
}
