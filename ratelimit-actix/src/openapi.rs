//! Adds the limits to an OpenAPI document.

use utoipa::openapi::path::{self, HttpMethod, PathItem};
use utoipa::openapi::schema::{Object, ObjectBuilder, Type};
use utoipa::openapi::{Content, Header, OpenApi, RefOr, Response};

use crate::handler::Site;
use crate::options::{Headers, ResetHeader};
use crate::{Algorithm, Anchor, Error, Period, RateLimiter, RateLimiterOptions, RuleInfo, Scope};

/// What `#[utoipa::path]` says of a handler: its path, its methods and its operation.
pub type Operation = (String, Vec<HttpMethod>, path::Operation);

/// Stands in for a handler that has no `#[utoipa::path]`.
pub struct Undocumented;

impl utoipa::Path for Undocumented {
    fn methods() -> Vec<HttpMethod> {
        Vec::new()
    }

    fn path() -> String {
        String::new()
    }

    fn operation() -> path::Operation {
        path::Operation::new()
    }
}

/// Reads the type that `#[utoipa::path]` generates.
pub fn operation<P: utoipa::Path>() -> Operation {
    (P::path(), P::methods(), P::operation())
}

/// Finds the type that `#[utoipa::path]` put beside a handler. If there is one, the glob brings it in
/// and it shadows the stand-in; so this works whichever attribute came first, and without either.
#[doc(hidden)]
#[macro_export]
macro_rules! __operation {
    ($path:ident) => {{
        #[allow(unused_imports)]
        use $crate::__private::Undocumented as $path;
        {
            #[allow(unused_imports, clippy::wildcard_imports)]
            use self::*;
            $crate::__private::operation::<$path>
        }
    }};
}

/// A utoipa modifier that adds the 429, its headers and the limit in words to each limited operation.
///
/// ```
/// # use ratelimit_actix::RateLimiter;
/// # use utoipa::Modify;
/// # let (limiter, mut document) = (RateLimiter::disabled(), utoipa::openapi::OpenApi::default());
/// limiter.openapi().modify(&mut document);
/// ```
#[derive(Debug, Clone)]
pub struct OpenApiLimits {
    limiter: RateLimiter,
    wrapped: Vec<(String, String)>,
}

impl RateLimiter {
    /// A modifier that describes the limits in force when it is applied.
    pub fn openapi(&self) -> OpenApiLimits {
        OpenApiLimits { limiter: self.clone(), wrapped: Vec::new() }
    }
}

impl OpenApiLimits {
    /// Says that the paths under `prefix` are wrapped in the named rule's middleware, which the
    /// modifier cannot see for itself.
    ///
    /// # Errors
    /// If no rule has the name.
    pub fn wrapped(mut self, prefix: &str, rule: &str) -> Result<Self, Error> {
        if self.limiter.options().enabled {
            self.limiter.rule(rule)?;
        }
        self.wrapped.push((prefix.trim_end_matches('/').to_owned(), rule.to_owned()));
        Ok(self)
    }
}

impl utoipa::Modify for OpenApiLimits {
    fn modify(&self, document: &mut OpenApi) {
        let options = self.limiter.options();
        let mut entries = Vec::new();
        for (path, item) in &mut document.paths.paths {
            let is_under =
                |prefix: &str| path.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
            let wrapped = self.wrapped.iter().filter(|(prefix, _)| is_under(prefix)).map(|(_, rule)| rule.clone());
            let rules: Vec<_> = wrapped.collect();
            entries.extend(operations(item).map(|(method, operation)| Entry {
                path,
                method,
                operation,
                rules: rules.clone(),
            }));
        }
        for site in Site::all() {
            for entry in entries_of(site, &mut entries) {
                let own: Vec<_> = site.named_limits().into_iter().map(|limit| limit.name().to_owned()).collect();
                entry.rules.retain(|name| !own.contains(name));
                entry.rules.extend(own);
            }
        }
        for Entry { operation, rules, .. } in entries {
            let rules = rules.iter().filter_map(|name| self.limiter.rule(name).ok());
            let words: Vec<_> =
                rules.filter(|rule| options.enabled && !rule.shadow.value).map(|rule| in_words(&rule)).collect();
            if !words.is_empty() {
                annotate(operation, &words.join("; "), &options);
            }
        }
    }
}

/// An operation of the document, and the names of the rules that limit it.
struct Entry<'a> {
    path: &'a str,
    method: HttpMethod,
    operation: &'a mut path::Operation,
    rules: Vec<String>,
}

fn operations(item: &mut PathItem) -> impl Iterator<Item = (HttpMethod, &mut path::Operation)> {
    let PathItem { get, put, post, delete, options, head, patch, trace, .. } = item;
    use HttpMethod::{Delete, Get, Head, Options, Patch, Post, Put, Trace};
    let methods = [Get, Put, Post, Delete, Options, Head, Patch, Trace];
    let operations = [get, put, post, delete, options, head, patch, trace];
    methods.into_iter().zip(operations).filter_map(|(method, operation)| Some((method, operation.as_mut()?)))
}

/// The operations that a handler stands behind. Nesting puts a prefix on their paths.
fn entries_of<'a, 'b>(site: &Site, entries: &'a mut [Entry<'b>]) -> Vec<&'a mut Entry<'b>> {
    let (path, methods, own) = (site.operation)();
    let is_alike = |Entry { operation, method, path: full, .. }: &Entry<'_>| {
        methods.contains(method)
            && own.operation_id == operation.operation_id
            && own.summary == operation.summary
            && full.ends_with(&path)
    };
    let mut alike: Vec<_> = entries.iter_mut().filter(|entry| is_alike(entry)).collect();

    // Two modules may each nest a `list`. utoipa tags an operation with its module, and paths follow suit.
    let likeness = |entry: &Entry<'_>| {
        let tags = entry.operation.tags.iter().flatten().flat_map(|tag| tag.split("::"));
        let words: Vec<_> = tags.chain(entry.path.split('/')).collect();
        site.path.rsplit("::").skip(1).map(|module| words.contains(&module)).collect::<Vec<_>>()
    };
    let best = alike.iter().map(|entry| likeness(entry)).max();
    alike.retain(|entry| Some(likeness(entry)) == best);
    alike
}

fn in_words(rule: &RuleInfo) -> String {
    let (calls, unit) =
        (rule.calls.value, if rule.hooks.contains(&"cost_with") || rule.cost.value != 1 { "unit" } else { "request" });
    let plural = if calls == 1 { "" } else { "s" };
    let mut words = match (rule.algorithm.value, rule.period.value) {
        (Algorithm::Concurrency, _) => format!("{calls} {unit}{plural} at once"),
        (_, Period::Month) if rule.anchor.is_none() => format!("{calls} {unit}{plural} per calendar month"),
        (_, period) => format!("{calls} {unit}{plural} per {period}"),
    };
    words += match rule.scope.value {
        Scope::PerIp => " for each address",
        Scope::PerUser => " for each user",
        Scope::PerKey => " for each key",
        _ => " for all callers together",
    };
    let details = [
        rule.per_path.value.then(|| "on each path".into()),
        rule.anchor.map(|anchor| match anchor.value {
            Anchor::First => "counted from the first request".into(),
            time => format!("counted from {time}"),
        }),
        rule.wait.map(|wait| format!("waiting up to {} for room", wait.value)),
        rule.burst.map(|burst| format!("in bursts of up to {}", burst.value)),
        rule.count.map(|count| format!("counting only {} responses", count.value.to_list().join(" and "))),
        rule.ban.map(|ban| format!("then refused for {}", ban.value)),
        (!rule.tiers.is_empty() || rule.hooks.contains(&"quota_with"))
            .then(|| "unless the caller's plan differs".into()),
    ];
    details.into_iter().flatten().fold(words, |words, detail: String| format!("{words}, {detail}"))
}

fn annotate(operation: &mut path::Operation, limits: &str, options: &RateLimiterOptions) {
    let style = options.headers;
    let reset = match options.reset_header {
        ResetHeader::Seconds => "Seconds until a retry succeeds.",
        _ => "When a retry succeeds, in epoch seconds.",
    };
    let sentence = format!("Rate limit: {limits}.");
    operation.description =
        Some(operation.description.take().map_or(sentence.clone(), |text| format!("{text}\n\n{sentence}")));

    let header = |kind, description: &str| {
        let mut header = Header::new(Object::with_type(kind));
        header.description = Some(description.into());
        RefOr::T(header)
    };
    let (classic, ietf) =
        (matches!(style, Headers::XRateLimit | Headers::Both), matches!(style, Headers::Ietf | Headers::Both));
    let headers = [
        (true, "Retry-After", Type::Integer, "Seconds until a retry succeeds. Absent if it never can."),
        (classic, "X-RateLimit-Limit", Type::Integer, "The size of the budget."),
        (classic, "X-RateLimit-Remaining", Type::Integer, "What is left of it."),
        (classic, "X-RateLimit-Reset", Type::Integer, reset),
        (ietf, "RateLimit-Policy", Type::String, "The quota, as in the IETF draft."),
        (ietf, "RateLimit", Type::String, "What is left of it, as in the IETF draft."),
    ];

    let responses = &mut operation.responses.responses;
    let refusal = responses.entry("429".into()).or_insert_with(|| {
        let fields =
            [("type", Type::String), ("title", Type::String), ("status", Type::Integer), ("detail", Type::String)];
        let problem = fields.into_iter().fold(ObjectBuilder::new(), |problem, (name, kind)| {
            problem.property(name, Object::with_type(kind)).required(name)
        });
        let mut response = Response::new(format!("Too many requests. {sentence}"));
        response.content.insert("application/problem+json".into(), RefOr::T(Content::new(Some(problem))));
        RefOr::T(response)
    });
    if let RefOr::T(refusal) = refusal {
        for (_, name, kind, description) in headers.into_iter().filter(|(is_sent, ..)| *is_sent) {
            refusal.headers.entry(name.into()).or_insert_with(|| header(kind, description));
        }
    }
}
