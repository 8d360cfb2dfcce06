//! Runs the fleet's script, beside the batches and on the same connection.

use std::rc::Rc;

use redis::Value;
use tokio::time::sleep;

use super::Router;
use super::commands::{Commands, FLEET};
use super::connection::Replies;
use super::fault::Fault;
use super::node::Node;
use super::redirect::{MIGRATION_PAUSE, ROUTES_PAUSE, Redirect};
use super::timer::until;
use crate::caller::key::Key;
use crate::store::fleet::FleetCall;

/// Enough to follow a slot that has moved. One that is still moving is not waited for, since the call is made again.
const MAX_ATTEMPTS: usize = 8;

enum Attempt {
    Ran(Vec<u8>),
    Redirected(Redirect),
    Unsent,
}

impl Router {
    pub(super) async fn call_fleet(self: &Rc<Self>, call: &FleetCall) -> Result<Vec<u8>, Fault> {
        self.timer.within(self.patience(), self.call_until_run(call)).await?
    }

    /// Sends the call again only when it has surely not run.
    async fn call_until_run(self: &Rc<Self>, call: &FleetCall) -> Result<Vec<u8>, Fault> {
        let (mut with_source, mut asked) = (false, None::<Rc<Node>>);
        for _ in 0..MAX_ATTEMPTS {
            let mut commands = Commands::default();
            if asked.is_some() {
                commands.push(&["ASKING"]);
            }
            commands.push_script(FLEET.eval(with_source), call.keys.iter().map(Key::as_str), &call.arguments);
            let node = asked.clone().or_else(|| self.node_for(call.keys.first()?)).ok_or_else(down)?;
            let redirect = match self.try_once(&node, commands).await? {
                Attempt::Ran(reply) => return Ok(reply),
                Attempt::Unsent => continue,
                Attempt::Redirected(redirect) => redirect,
            };
            if !matches!(redirect, Redirect::NoScript) {
                asked = None;
            }
            match redirect {
                Redirect::NoScript => with_source = true,
                Redirect::Ask(address) => asked = Some(self.node(&address)),
                Redirect::Moved(slot, address) => self.move_slot(slot, &address),
                Redirect::TryAgain => {}
                Redirect::Elsewhere | Redirect::CrossSlot => {
                    self.want_routes();
                    sleep(ROUTES_PAUSE).await;
                }
            }
            sleep(MIGRATION_PAUSE).await;
        }
        Err(Fault::Passing("the slot of the limiter's own keys is moving".into()))
    }

    /// A call that is late or cut off is counted against the breaker by the node's own tasks.
    async fn try_once(&self, node: &Node, commands: Commands) -> Result<Attempt, Fault> {
        until(|| node.connection().is_some() || node.breaker.is_open() || node.is_retired()).await;
        let connection = node.connection().filter(|_| !node.breaker.is_open()).ok_or_else(down)?;
        let sent_at = self.timer.now();
        node.has_work.notify_one();
        let reply = match connection.call(commands).await {
            Replies::Unsent(_) => return Ok(Attempt::Unsent),
            replies => replies.all()?.pop(),
        };
        let attempt = match reply {
            Some(Value::BulkString(bytes)) => Ok(Attempt::Ran(bytes)),
            Some(Value::ServerError(error)) => match Redirect::of(&error, &node.address) {
                Some(redirect) => self.may_follow(&redirect).map(|()| Attempt::Redirected(redirect)),
                None => Err((&error).into()),
            },
            _ => Err(Fault::malformed()),
        };
        match &attempt {
            Ok(_) => node.answered(sent_at, self.timer.now(), self.timeout),
            Err(fault) => node.breaker.failed(fault),
        }
        attempt
    }
}

fn down() -> Fault {
    Fault::Passing("Redis is down".into())
}
