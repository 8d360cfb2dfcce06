//! Times a node's calls. A late one counts against the breaker, but its reply is still waited for.

use std::rc::Rc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::Router;
use super::node::Node;
use super::timer::TICK;

/// How long after its `timeout` a call is given up, together with its connection.
const LATEST_ANSWER: Duration = Duration::from_secs(60);
/// How often `health` and the breaker's gauge are brought up to date when nothing changes.
const PUBLISH_INTERVAL: Duration = Duration::from_millis(250);

impl Router {
    /// Runs until the node is retired and has no call left.
    pub(super) async fn watch_calls(self: Rc<Self>, node: Rc<Node>) {
        let tick = node.pacing.longest_gathering.clamp(Duration::from_millis(1), TICK);
        let mut published = Instant::now();
        loop {
            if node.waiting_since().is_some() {
                sleep(tick).await;
            } else if node.is_retired() {
                return node.set_connection(None, self.timer.now()).iter().for_each(|connection| connection.close());
            } else {
                let _ = timeout(PUBLISH_INTERVAL, node.has_work.notified()).await;
                // Under steady traffic this wakes once a tick, and not once a batch.
                sleep(tick).await;
            }
            self.time_oldest_call(&node);
            self.send_due(&node);
            if published.elapsed() >= PUBLISH_INTERVAL && node.first_attempt.get().is_some() {
                published = Instant::now();
                node.breaker.publish();
            }
        }
    }

    fn time_oldest_call(&self, node: &Node) {
        let now = self.timer.now();
        let Some(waited) = node.waiting_since().map(|since| now - since) else { return };
        if waited >= self.timeout {
            node.breaker.timed_out(now, self.timeout);
        }
        if waited >= self.timeout + LATEST_ANSWER
            && let Some(connection) = node.connection()
        {
            connection.close();
        }
    }
}
