use ratelimit_actix::rate_limit;

struct Controller;

impl Controller {
    #[rate_limit]
    async fn handler(&self) {}
}

fn main() {
    let _ = Controller::handler;
}
