//! The shapes of load.

pub struct Scenario {
    pub name: &'static str,
    pub title: &'static str,
    pub callers: u32,
    pub traffic: Traffic,
    pub limit: Limit,
    pub connections: u32,
    pub workers: u32,
    pub store: Store,
    pub verdict: Verdict,
    pub contenders: &'static [&'static str],
}

#[derive(Clone, Copy, PartialEq)]
pub enum Traffic {
    Even,
    /// The caller of rank n sends 1/n of what the first does.
    Zipf,
}

/// What every contender allows in a minute. An app reads it from its environment.
#[derive(Clone, Copy)]
pub struct Limit {
    pub calls: u64,
    /// To all callers together, and not to each.
    pub is_global: bool,
}

impl Limit {
    pub const USUAL: Self = Self { calls: 100, is_global: false };
    const LARGE: Self = Self { calls: 1_000_000_000, is_global: false };

    pub fn variables(self) -> [(&'static str, String); 2] {
        [("BENCH_CALLS", self.calls.to_string()), ("BENCH_GLOBAL", self.is_global.to_string())]
    }

    pub fn from_env() -> crate::Result<Self> {
        Ok(Self { calls: std::env::var("BENCH_CALLS")?.parse()?, is_global: std::env::var("BENCH_GLOBAL")?.parse()? })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Store {
    Redis,
    /// With 1 ms added to each round trip.
    Distant,
    /// Of three primaries. The peer has no cluster client, so it gets one server.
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
    traffic: Traffic::Even,
    limit: Limit::USUAL,
    connections: 64,
    workers: 1,
    store: Store::Redis,
    verdict: Verdict::Admitted,
    contenders: &["none", "peer", "Hybrid"],
};

const ALGORITHMS: &[&str] = &["peer", "FixedWindow", "SlidingLog", "TokenBucket", "Hybrid"];

const TOWER: &[&str] = &["tower-governor", "axum", "tower", "tower-memory"];

const BUSY: Scenario = Scenario {
    traffic: Traffic::Zipf,
    limit: Limit::LARGE,
    contenders: &["none", "peer", "trypema", "FixedWindow", "SlidingLog", "TokenBucket", "Hybrid"],
    ..USUAL
};

#[rustfmt::skip]
pub const SCENARIOS: &[Scenario] = &[
    Scenario { name: "hot", title: "One Global key", limit: Limit { is_global: true, ..Limit::LARGE }, ..BUSY },
    Scenario { name: "tenants", title: "300 tenants, Zipf, large limits", callers: 300, ..BUSY },
    Scenario { name: "distant", title: "300 tenants, Redis 1 ms away", callers: 300, store: Store::Distant, contenders: ALGORITHMS, ..BUSY },
    Scenario { name: "skewed", title: "40,000 callers, Zipf, large limits", callers: 40_000, ..BUSY },
    Scenario { name: "even", title: "50,000 callers, even, 100 a minute", contenders: BUSY.contenders, ..USUAL },
    Scenario { name: "workers", title: "50,000 callers, 8 workers", workers: 8, contenders: ALGORITHMS, ..USUAL },
    Scenario { name: "cluster", title: "50,000 callers, a cluster of three", store: Store::Cluster, contenders: &["peer", "FixedWindow", "SlidingLog", "TokenBucket", "Hybrid", "user-and-global"], ..USUAL },
    Scenario { name: "flood", title: "10 callers, nearly all refused", callers: 10, verdict: Verdict::Refused, ..USUAL },
    Scenario { name: "latency", title: "One connection", connections: 1, ..USUAL },
    Scenario { name: "memory-busy", title: "In memory, 300 tenants", callers: 300, contenders: &["actix-governor", "memory"], ..BUSY },
    Scenario { name: "memory-even", title: "In memory, 50,000 callers", contenders: &["actix-governor", "memory"], ..USUAL },
    Scenario { name: "tower-busy", title: "On axum, 300 tenants", callers: 300, contenders: TOWER, ..BUSY },
    Scenario { name: "tower-even", title: "On axum, 50,000 callers", contenders: TOWER, ..USUAL },
    Scenario {
        name: "features",
        title: "Each feature, on 50,000 callers",
        contenders: &[
            "Hybrid", "middleware", "check", "check_all", "user-and-global", "stack-of-3", "jwt", "tiers", "hooks", "per_path",
            "month", "anchored", "wait", "acquire", "refunds", "settle", "Concurrency", "ban", "shadow", "metrics",
        ],
        ..USUAL
    },
    Scenario {
        name: "busy-features",
        title: "Each feature, on 300 tenants",
        callers: 300,
        contenders: &["Hybrid", "middleware", "check", "check_all", "jwt", "unlimited", "anchored", "wait", "refunds", "settle", "ban"],
        ..BUSY
    },
    Scenario { name: "fallback", title: "Redis down, on_error local", store: Store::Down, contenders: &["none", "Hybrid"], ..USUAL },
];
