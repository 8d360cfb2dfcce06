//! Each mistake with the attribute, as a program of its own. After a change of wording or of compiler,
//! `TRYBUILD=overwrite` writes the expected errors anew.

#[test]
fn mistakes_do_not_compile_or_do_not_start() {
    let programs = trybuild::TestCases::new();
    programs.compile_fail("tests/ui/*.rs");
    programs.pass("tests/startup/*.rs");
}

#[test]
fn each_mistake_gets_one_error() {
    let paths = std::fs::read_dir("tests/ui").unwrap().map(|entry| entry.unwrap().path());
    for path in paths.filter(|path| path.extension().is_some_and(|extension| extension == "stderr")) {
        let output = std::fs::read_to_string(&path).unwrap();
        // The compiler rejects any attribute on `mod name;` before a macro has its say.
        let lines = output.lines().filter(|line| !line.contains("file modules in proc macro input are unstable"));
        let diagnostics = lines.filter(|line| line.starts_with("error") || line.starts_with("warning"));
        assert_eq!(diagnostics.count(), 1, "{}", path.display());
    }
}
