//! The shapes of load.

pub struct Scenario {
    pub name: &'static str,
    pub title: &'static str,
    pub callers: u32,
    pub connections: u32,
    pub workers: u32,
    pub store: Store,
    pub verdict: Verdict,
    pub contenders: &'static [&'static str],
}

#[derive(Clone, Copy, PartialEq)]
pub enum Store {
    Redis,
    /// With 1 ms added to each round trip.
    Distant,
    Cluster,
    /// Nothing listens, so `on_error` decides.
    Down,
}

/// What must happen to nearly all requests, or the figures describe something else.
#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Admitted,
    Refused,
}

const USUAL: Scenario = Scenario {
    name: "",
    title: "",
    callers: 50_000,
    connections: 64,
    workers: 1,
    store: Store::Redis,
    verdict: Verdict::Admitted,
    contenders: &["none", "peer", "Hybrid"],
};

#[rustfmt::skip]
pub const SCENARIOS: &[Scenario] = &[
    Scenario {
        name: "admitted",
        title: "50,000 callers, all admitted",
        contenders: &[
            "none", "peer", "FixedWindow", "SlidingLog", "TokenBucket", "Hybrid", "SlidingWindow", "stack-of-3",
            "script-FixedWindow", "script-SlidingLog", "script-TokenBucket", "script-Hybrid", "actix-limitation",
            "actix-governor", "memory",
        ],
        ..USUAL
    },
    Scenario { name: "flood", title: "10 callers, nearly all refused", callers: 10, verdict: Verdict::Refused, ..USUAL },
    Scenario { name: "hot", title: "One Global key, all admitted", contenders: &["none", "peer-global", "hot-FixedWindow", "hot-Hybrid"], ..USUAL },
    Scenario { name: "latency", title: "One connection", connections: 1, ..USUAL },
    Scenario { name: "workers", title: "8 workers", workers: 8, ..USUAL },
    Scenario { name: "distant", title: "1 ms added between the app and Redis", store: Store::Distant, contenders: &["peer", "Hybrid"], ..USUAL },
    Scenario { name: "crowd", title: "1,000 connections and 500,000 callers", connections: 1000, callers: 500_000, ..USUAL },
    Scenario { name: "busy", title: "8,000 callers, whose logs grow long", callers: 8000, contenders: &["peer", "SlidingLog", "Hybrid"], ..USUAL },
    Scenario {
        name: "features",
        title: "Each feature, on Hybrid",
        contenders: &[
            "none", "Hybrid", "middleware", "check", "jwt", "tiers", "hooks", "per_path", "month", "refunds", "settle",
            "Concurrency", "ban", "shadow", "metrics",
        ],
        ..USUAL
    },
    Scenario { name: "cluster", title: "A cluster of three", store: Store::Cluster, contenders: &["none", "Hybrid", "user-and-global"], ..USUAL },
    Scenario { name: "fallback", title: "Redis down, on_error local", store: Store::Down, contenders: &["none", "Hybrid"], ..USUAL },
];
