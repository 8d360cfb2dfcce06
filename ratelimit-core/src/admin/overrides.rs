//! The routes for blocks and overrides.

use serde_json::{Value, json};

use super::AdminRequest;
use super::target::Target;
use crate::admission::framework::Framework;
use crate::error::Error;
use crate::limiter::RateLimiter;
use crate::limiter::overrides::{Block, Override};

impl<F: Framework> RateLimiter<F> {
    pub(super) async fn admin_block(&self, target: &Target) -> Result<Value, Error> {
        target.takes_only(&["for", "note"])?;
        let lasts = target.lasts()?.ok_or_else(|| Error::Caller("a block needs `for`, such as \"1h\"".into()))?;
        let mut block = Block::lasting(lasts);
        if let Some(rule) = &target.rule {
            if !target.is_listed_or_address() {
                target.check_kind(self.rule(rule)?.scope.value)?;
            }
            block = block.rule(rule);
        }
        let block = target.note.as_ref().map_or(block, |note| block.note(note));
        Ok(json!(self.block(target.caller_or_range()?, block).await?))
    }

    pub(super) async fn admin_unblock(&self, target: &Target) -> Result<Value, Error> {
        target.takes_only(&[])?;
        Ok(json!({ "removed": self.unblock(target.caller_or_range()?, target.rule.as_deref()).await? }))
    }

    pub(super) async fn admin_override(&self, target: &Target) -> Result<Value, Error> {
        target.takes_only(&["quota", "for", "note"])?;
        let rule = target.rule()?;
        target.check_kind(self.rule(rule)?.scope.value)?;
        let no_quota = || Error::Caller("an override needs `quota`, such as {\"calls\": 9}".into());
        let terms = Override::new(target.quota.ok_or_else(no_quota)?);
        let terms = target.lasts()?.map_or(terms, |lasts| terms.lasting(lasts));
        let terms = target.note.as_ref().map_or(terms, |note| terms.note(note));
        Ok(json!(self.set_override(rule, target.caller()?, terms).await?))
    }

    pub(super) async fn admin_restore(&self, target: &Target) -> Result<Value, Error> {
        target.takes_only(&[])?;
        Ok(json!({ "removed": self.restore(target.rule()?, target.caller()?).await? }))
    }

    pub(super) async fn admin_overrides(&self, request: AdminRequest<'_>) -> Result<Value, Error> {
        let (limit, after) = request.paging(true)?;
        Ok(json!(self.overrides(limit, after).await))
    }
}
