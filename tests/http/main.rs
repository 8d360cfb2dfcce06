//! The attribute, the middleware and the operator's tools, as an actix-web app meets them.

#[path = "../harness/mod.rs"]
mod harness;

mod app;
mod attribute;
mod callers;
mod corrections;
mod exactness;
mod examples;
mod fuzz;
mod hooks;
mod openapi;
mod operating;
mod options;
mod policies;
mod responses;
mod tokens;
