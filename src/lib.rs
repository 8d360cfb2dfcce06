//! Makes a doctest of each Rust snippet in the README and docs/. tests/docs.rs loads the config snippets.

macro_rules! pages {
    ($($name:ident: $path:literal,)+) => {$(
        #[cfg(doctest)]
        #[doc = include_str!($path)]
        mod $name {}
    )+};
}

pages! {
    readme: "../README.md",
    callers: "../docs/callers.md",
    migrating: "../docs/migrating.md",
    operating: "../docs/operating.md",
    paid_apis: "../docs/paid-apis.md",
    policies: "../docs/policies.md",
    responses: "../docs/responses.md",
    testing: "../docs/testing.md",
    tower: "../docs/tower.md",
}
