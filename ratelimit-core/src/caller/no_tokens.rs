//! Stands where the token verifier would be without the `jwt` feature.

use std::sync::Arc;

use super::Claims;
use crate::clock::Clock;
use crate::config::RateLimiterOptions;
use crate::error::Error;

pub(crate) enum Tokens {}

impl Tokens {
    pub(crate) async fn for_options(
        options: &RateLimiterOptions,
        _: Option<&Arc<Self>>,
    ) -> Result<Option<Arc<Self>>, Error> {
        match options.jwt {
            Some(_) => Err(Error::Options("`jwt` needs the `jwt` cargo feature".into())),
            None => Ok(None),
        }
    }

    pub(crate) fn warning(&self) -> Option<String> {
        match *self {}
    }

    pub(crate) async fn verify(&self, _: &str, _: &Clock) -> Option<Claims> {
        match *self {}
    }
}
