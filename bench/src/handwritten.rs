//! What a good team would write for itself: one small script a request, on one multiplexed connection.

use actix_web::{HttpRequest, HttpResponse, web};
use redis::aio::MultiplexedConnection;

use crate::Result;
use crate::contenders::forwarded_for;

const FIXED_WINDOW: &str = "
local count = redis.call('INCR', KEYS[1])
if count == 1 then redis.call('PEXPIRE', KEYS[1], 60000) end
return { 100 - count, redis.call('PTTL', KEYS[1]) }";

const NOW: &str = "
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local left = 100";

const CHECK_BUCKET: &str = "
local stored = redis.call('HMGET', KEYS[1], 'tokens', 'at')
local tokens = math.min(100, (tonumber(stored[1]) or 100) + (now - (tonumber(stored[2]) or now)) / 600)
if tokens < 1 then return { -1, 600 } end
left = math.min(left, tokens - 1)";

const SPEND_BUCKET: &str = "
redis.call('HSET', KEYS[1], 'tokens', tokens - 1, 'at', now)
redis.call('PEXPIRE', KEYS[1], 60000)";

const LOG: &str = "
local log = KEYS[#KEYS]
redis.call('ZREMRANGEBYSCORE', log, 0, now - 60000)
local count = redis.call('ZCARD', log)
if count >= 100 then return { -1, 60000 } end
redis.call('ZADD', log, now, time[1] .. time[2] .. count)
redis.call('PEXPIRE', log, 60000)
left = math.min(left, 99 - count)";

pub struct Limiter {
    connection: MultiplexedConnection,
    script: redis::Script,
    keys: usize,
}

impl Limiter {
    pub async fn new(store: &str, algorithm: &str) -> Result<Self> {
        let done = "\nreturn { left, 60000 }";
        let (parts, keys): (&[_], _) = match algorithm {
            "FixedWindow" => (&[FIXED_WINDOW], 1),
            "SlidingLog" => (&[NOW, LOG, done], 1),
            "TokenBucket" => (&[NOW, CHECK_BUCKET, SPEND_BUCKET, done], 1),
            "Hybrid" => (&[NOW, CHECK_BUCKET, LOG, SPEND_BUCKET, done], 2),
            _ => return Err(format!("no script for {algorithm}").into()),
        };
        let connection = redis::Client::open(store)?.get_multiplexed_async_connection().await?;
        Ok(Self { connection, script: redis::Script::new(&parts.concat()), keys })
    }
}

pub async fn handler(limiter: web::Data<Limiter>, request: HttpRequest) -> HttpResponse {
    let mut call = limiter.script.prepare_invoke();
    for key in 0..limiter.keys {
        call.key(format!("rl:{{{}}}:{key}", forwarded_for(&request).unwrap_or_default()));
    }
    let Ok((left, reset)) = call.invoke_async::<(i64, u64)>(&mut limiter.connection.clone()).await else {
        return HttpResponse::InternalServerError().finish();
    };
    if left < 0 { HttpResponse::TooManyRequests() } else { HttpResponse::Ok() }
        .insert_header(("x-ratelimit-limit", 100))
        .insert_header(("x-ratelimit-remaining", left.max(0)))
        .insert_header(("x-ratelimit-reset", reset / 1000))
        .body("ok")
}
