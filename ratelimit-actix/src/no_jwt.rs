//! Stands where the token verifier would be without the `jwt` feature.

use std::sync::Arc;
use std::time::SystemTime;

use crate::{Claims, Error, RateLimiterOptions};

pub(crate) enum Verifier {}

impl Verifier {
    pub(crate) fn for_options(options: &RateLimiterOptions) -> Result<Option<Arc<Self>>, Error> {
        match options.jwt {
            Some(_) => Err(Error::Options("`jwt` needs the `jwt` cargo feature of ratelimit-actix".into())),
            None => Ok(None),
        }
    }

    pub(crate) fn verify(&self, _: &str, _: SystemTime) -> Option<Claims> {
        match *self {}
    }
}
