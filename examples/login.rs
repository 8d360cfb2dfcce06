//! A login that counts only failures: by address, and by the username in the body.
//!
//!     curl -i localhost:8080/login --json '{"username": "alice", "password": "guess"}'

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use actix_web::{App, HttpResponse, HttpServer, Result, post, rt, web};
use ratelimit_actix::{Error, Limit, RateLimiter, RateLimiterOptions, rate_limit};

#[derive(serde::Deserialize)]
struct Form {
    username: String,
    password: String,
}

/// Stands in for a password database, and counts how often it is asked.
#[derive(Default)]
pub struct Passwords {
    pub checks: AtomicUsize,
}

impl Passwords {
    async fn accept(&self, username: &str, password: &str) -> bool {
        self.checks.fetch_add(1, Ordering::Relaxed);
        rt::time::sleep(Duration::from_millis(50)).await;
        (username, password) == ("alice", "correct horse")
    }
}

// Each attempt is charged before the password is looked at, and refunded unless it ends in a 401.
// Parallel guesses therefore cannot slip through, and a success costs nothing.
#[post("/login")]
#[rate_limit(name = "login-ip", calls = 50, period = "15m", scope = PerIp, count = [401], ban = "1h")]
pub async fn login(
    limiter: web::Data<RateLimiter>,
    passwords: web::Data<Passwords>,
    form: web::Json<Form>,
) -> Result<HttpResponse> {
    // Spelled as the database spells it, or each change of case would earn new guesses.
    let username = form.username.trim().to_lowercase();
    let permit = limiter.check("login-user", &username, 1).await?;

    let is_valid = passwords.accept(&username, &form.password).await;
    let response = if is_valid { HttpResponse::Ok().finish() } else { HttpResponse::Unauthorized().finish() };
    permit.conclude(response.status());
    Ok(response)
}

pub async fn limiter(options: RateLimiterOptions) -> Result<RateLimiter, Error> {
    let minutes = |count: u64| Duration::from_secs(60 * count);
    let by_username = Limit::named("login-user").calls(3).period(minutes(5)).count([401]).ban(minutes(15));
    RateLimiter::builder(options).limit(by_username).build().await
}

#[actix_web::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let limiter = web::Data::new(limiter(RateLimiterOptions::memory().with_env()?).await?);
    let passwords = web::Data::new(Passwords::default());
    let app = move || App::new().app_data(limiter.clone()).app_data(passwords.clone()).service(login);
    let server =
        HttpServer::new(app).bind(("127.0.0.1", std::env::var("PORT").map_or(Ok(8080), |port| port.parse())?))?;
    println!("Listening on http://{}", server.addrs()[0]);
    Ok(server.run().await?)
}
