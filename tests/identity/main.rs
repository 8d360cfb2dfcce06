//! Who is counted, with tokens, keys and headers shaped as real issuers and platforms send them.

#[allow(dead_code)]
#[path = "../http/app.rs"]
mod app;
#[path = "../harness/mod.rs"]
mod harness;

mod claims;
mod issuer;
mod jwks_url;
mod key_files;
mod paths;
mod proxies;
