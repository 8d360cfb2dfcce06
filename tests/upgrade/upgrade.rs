//! The last release's core and today's, on one Redis. scripts/test-upgrade builds and runs this.

#[path = "../harness/mod.rs"]
mod harness;

mod releases;
mod side_by_side;
mod stored;

#[test]
fn the_last_releases_config_snippets_load() {
    let docs = std::fs::read_dir("docs").unwrap().map(|entry| entry.unwrap().path());
    let mut loaded = 0;
    for path in docs.filter(|path| path.extension().is_some_and(|kind| kind == "md")).chain(["README.md".into()]) {
        let page = std::fs::read_to_string(&path).unwrap();
        for (language, text) in page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n')) {
            if !matches!(language, "toml" | "jsonc") || text.starts_with("[dependencies]") {
                continue;
            }
            let file = tempfile::Builder::new().suffix(&format!(".{language}")).tempfile().unwrap();
            std::fs::write(&file, text).unwrap();
            ratelimit_core::RateLimiterOptions::load(&file).unwrap_or_else(|error| panic!("{path:?}: {error}"));
            loaded += 1;
        }
    }
    assert!(loaded >= 6);
}
