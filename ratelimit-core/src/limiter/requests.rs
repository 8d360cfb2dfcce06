//! The limiter's methods that take a request. Most are for adapters.

use std::net::IpAddr;

use super::RateLimiter;
use super::rules::{HandlerId, MAX_RULES, RuleNames, Rules};
use crate::admission::framework::Framework;
use crate::admission::request::Admitted;
use crate::admission::response::Reply;
use crate::admission::status::{CheckError, Numbers, Usage};
use crate::caller::Claims;
use crate::error::Error;
use crate::telemetry::log_mistake;

impl<F: Framework> RateLimiter<F> {
    /// The client's address, as `PerIp` sees it. `None` on a Unix socket with no trusted header.
    pub fn client_ip(&self, request: &F::Request) -> Option<IpAddr> {
        self.0.gate.client(&self.settings(), request).address()
    }

    /// The claims of the request's caller, or `None` for a guest. They are worked out once a request.
    ///
    /// # Errors
    /// If the `identify` hook fails.
    pub async fn claims(&self, request: &F::Request) -> Result<Option<Claims>, F::Error> {
        self.0.gate.claims(&self.settings(), request).await
    }

    /// [`peek`](Self::peek) for the caller of this request, with the rule's hooks and the caller's tier.
    ///
    /// # Errors
    /// The response to send instead: a hook's error, a 503 if the store does not answer, or a 500 for a wrong name.
    pub async fn usage(&self, name: &str, request: &F::Request) -> Result<Usage, F::Response> {
        let charge = match self.0.routes.named(&self.settings(), name) {
            Ok(applied) => self.0.gate.charge_for(&applied, request).await.map_err(F::error_response)?,
            Err(error) => Err(error),
        };
        let charge = charge.map_err(|error| F::response(Reply::mistake(&error)))?;
        let unavailable = serde_json::json!({ "error": "usage cannot be read just now" });
        let numbers = if charge.rule.has_plans { Numbers::Given } else { Numbers::Rule };
        self.usage_of(charge, numbers).await.map_err(|_| F::response(Reply::json(503, &unavailable)))
    }

    /// For an adapter: the rules that a middleware with these names applies. A mistake is logged here.
    pub fn rules_named(&self, names: impl RuleNames) -> Rules<F> {
        let (settings, names) = (self.settings(), names.names());
        let rules = match names.len() {
            1..=MAX_RULES => names.iter().map(|name| self.0.routes.named(&settings, name)).collect(),
            _ => Err(Error::Options(format!("a middleware takes from 1 to {MAX_RULES} rules"))),
        };
        if let Some(error) = rules.as_ref().err().filter(|_| settings.options.enabled) {
            log_mistake(error);
        }
        Rules(rules)
    }

    /// For an adapter: the rules that were declared with [`Builder::handler`](super::builder::Builder::handler).
    pub fn handler_rules(&self, id: HandlerId) -> Option<&Rules<F>> {
        self.0.routes.handler(id)
    }

    /// For an adapter: runs the rules' hooks, and charges the request under all of the rules or none.
    ///
    /// # Errors
    /// The response that ends the request: a refusal, a hook's error, or a 500 for the app's own mistake.
    pub async fn admit(&self, rules: &Rules<F>, request: &F::Request) -> Result<Admitted, F::Response> {
        let rules = match &rules.0 {
            Ok(rules) => &rules[..],
            Err(_) if !self.shared().settings.load().options.enabled => &[],
            Err(error) => return Err(F::response(Reply::mistake(error))),
        };
        self.0.gate.admit(rules, request).await
    }

    /// For an adapter: the 429 for a refusal by `check`, or the 500 if the call itself was wrong.
    pub fn response_to(&self, error: &CheckError) -> F::Response {
        match error {
            CheckError::Refused(refusal) => self.0.gate.refuse(refusal, None),
            CheckError::Failed(error) => F::response(Reply::mistake(error)),
        }
    }
}

impl<F: Framework> Rules<F> {
    /// Rules that cannot be applied. While the limiter is enabled, each request logs `error` and is a 500.
    pub fn mistaken(error: Error) -> Self {
        Self(Err(error))
    }
}
