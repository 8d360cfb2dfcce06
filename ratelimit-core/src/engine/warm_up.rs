//! Learns when the store first saw the key prefix, which is when `Global` buckets began to fill.

use std::rc::Rc;
use std::time::Duration;

use crate::caller::key::Key;
use crate::config::RateLimiterOptions;
use crate::store::{Context, Store};

/// Asks once, and then keeps the marker from expiring while the app runs.
pub(super) async fn start(options: &RateLimiterOptions, store: &Rc<dyn Store>, context: &Rc<Context>) {
    if options.warm_up_initial_capacity.is_none() {
        return;
    }
    let marker = Key::own(&options.key_prefix, "meta", "warm-up");
    let mut pause = renew(&marker, &**store, context).await;
    let (store, shared) = (Rc::clone(store), Rc::clone(context));
    context.spawn(async move {
        loop {
            tokio::time::sleep(pause).await;
            pause = renew(&marker, &*store, &shared).await;
        }
    });
}

/// Returns how long until the marker needs attention again.
async fn renew(marker: &Key, store: &dyn Store, context: &Context) -> Duration {
    match store.call_fleet(crate::store::fleet::WarmUp::call(marker, &context.clock)).await {
        Ok(reply) => {
            context.cold_since.set(crate::store::fleet::WarmUp::since(&reply));
            Duration::from_secs(3600)
        }
        Err(_) => Duration::from_millis(100),
    }
}
