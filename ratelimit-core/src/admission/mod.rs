//! One request: its rules, its caller and its hooks' answers become charges, and those a permit or a refusal.
//!
//! The path runs through `admit`, `identity`, `charge`, `decide`, `conclude`, `permit` and `response`, in that order.

pub(crate) mod admit;
mod before_hooks;
pub(crate) mod charge;
mod conclude;
pub(crate) mod decide;
pub(crate) mod framework;
pub(crate) mod identity;
pub(crate) mod limit;
pub(crate) mod overrides;
pub(crate) mod permit;
pub(crate) mod request;
pub(crate) mod response;
pub(crate) mod settings;
mod settle;
pub(crate) mod status;
mod steps;
mod wait;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use arc_swap::ArcSwap;

use self::settings::Settings;
use crate::budgets::Budgets;
use crate::caller::client_ip::ProxyWatch;
use crate::clock::Clock;
use crate::config::Topology;
use crate::engine::Engine;
use crate::store::CredentialsHook;

/// What all requests to one limiter share, whatever the framework. Permits keep it alive.
pub(crate) struct Shared {
    pub(crate) settings: ArcSwap<Settings>,
    pub(crate) budgets: Arc<Budgets>,
    pub(crate) engine: Engine,
    pub(crate) clock: Clock,
    pub(crate) proxy_watch: ProxyWatch,
    /// Set once the store has said that a stack's keys are on different shards.
    is_sharded: AtomicBool,
}

impl Shared {
    pub(crate) fn new(settings: Settings, clock: Clock, credentials: Option<CredentialsHook>) -> Self {
        let budgets = Arc::new(Budgets::new(settings.options.store.topology != Topology::Memory));
        let tallies = settings.catalog.tallies();
        Self {
            engine: Engine::new(&settings.options, clock.clone(), budgets.clone(), tallies, credentials),
            settings: ArcSwap::from_pointee(settings),
            budgets,
            clock,
            proxy_watch: ProxyWatch::default(),
            is_sharded: AtomicBool::new(false),
        }
    }
}
