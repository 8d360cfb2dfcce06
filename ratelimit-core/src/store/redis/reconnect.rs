//! Keeps a node connected. While all is well, this sends nothing.
//!
//! After any failure a new connection is tried, since the old one may be dead without a sign, or the name may now lead
//! to another primary. The old one stays in use, and is read, until the new one has passed its probe.

use std::rc::Rc;
use std::time::Duration;

use tokio::time::sleep;

use super::Router;
use super::connection::Connection;
use super::fault::Fault;
use super::node::Node;
use super::timer::until;

/// The least time limit for each of reaching a server, logging in and probing it.
const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
/// The pause between two attempts: while requests wait for one, during an outage, and after a lasting fault.
const SHORT_PAUSE: Duration = Duration::from_millis(25);
const OUTAGE_PAUSE: Duration = Duration::from_millis(200);
const LASTING_PAUSE: Duration = Duration::from_secs(1);

impl Router {
    /// Runs until the node is retired.
    pub(super) async fn keep_connected(self: Rc<Self>, node: Rc<Node>) {
        while !node.is_retired() {
            let is_first = node.first_attempt.get().is_none();
            let attempt = self.connect_and_probe(&node).await;
            let result = attempt.as_ref().map(|_| ()).map_err(Fault::clone);
            match attempt {
                // The old connection may have recovered meanwhile.
                _ if node.is_working() || node.is_retired() => {}
                Ok((connection, latency)) => self.replace_connection(&node, connection, latency).await,
                Err(fault) if is_first || matches!(fault, Fault::Lasting(_)) => node.breaker.open(&fault),
                Err(fault) => node.breaker.failed(&fault),
            }
            let pause = match result {
                Err(Fault::Lasting(_)) => LASTING_PAUSE,
                _ if node.breaker.is_open() => OUTAGE_PAUSE,
                _ => SHORT_PAUSE,
            };
            let _ = node.first_attempt.set(result);
            self.requeue(&node);
            tokio::join!(sleep(pause), self.until_trouble(&node));
        }
    }

    async fn connect_and_probe(&self, node: &Rc<Node>) -> Result<(Connection, Duration), Fault> {
        let deadline = CONNECT_DEADLINE.max(2 * self.patience());
        let connection = self.connector.connect(&node.address, deadline).await?;
        let latency = self.timer.within(deadline, self.probe(node, &connection)).await??;
        Ok((connection, latency))
    }

    /// Jobs must run in order, so the new connection carries none until the old one is done with.
    async fn replace_connection(&self, node: &Node, new: Connection, latency: Duration) {
        if let Some(old) = node.set_connection(None, self.timer.now()) {
            // The server answers now, so what is still unanswered after another `timeout` is lost.
            let _ = self.timer.within(self.timeout, until(|| old.waiting_since().is_none())).await;
            old.close();
        }
        until(|| node.pacing.in_flight() == 0).await;
        node.set_connection(Some(new), self.timer.now());
        node.pacing.measured(latency);
        node.breaker.close(Some(latency));
    }

    /// Ends when the node needs a new connection, or is retired.
    async fn until_trouble(&self, node: &Node) {
        let Some(connection) = node.connection() else { return };
        while node.breaker.is_well() && !node.is_retired() {
            tokio::select! {
                () = node.breaker.has_failed.notified() => {}
                end = connection.ended() => {
                    node.set_connection(None, self.timer.now());
                    if end.cut_a_call {
                        node.breaker.failed(&end.fault);
                    }
                    return;
                }
            }
        }
    }
}
