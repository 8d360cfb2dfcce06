//! When the next batch leaves.
//!
//! Jobs gather while a batch is in flight. That makes batches large, and so cheap for Redis, but it also leaves the app
//! and Redis waiting for each other. The whole trade is in [`Pacing::is_due`].

use std::cell::Cell;
use std::time::Duration;

/// This many jobs are sent behind a single batch in flight, so that Redis and the app work at once. With fewer, the
/// fixed cost of a run would weigh too much on each check.
const WORTH_OVERLAPPING: usize = 32;
/// This many jobs gain little from waiting for more.
const LARGE_BATCH: usize = 125;
/// About how long Redis works on a large batch, and so how much round trip one more in flight makes up for.
const LARGE_BATCH_TIME: Duration = Duration::from_millis(1);
/// If even the quickest calls take this long, the wait is for the network, and small batches are sent alongside.
const DISTANT: Duration = Duration::from_micros(500);
/// The batches in flight that keep a server busy.
const USUAL_IN_FLIGHT: usize = 4;
const MOST_IN_FLIGHT: usize = 512;
/// Jobs gather for at most `timeout` divided by this, which leaves nearly all of it for the round trip.
const GATHERING_DIVISOR: u32 = 50;
/// The shortest round trip creeps up by each one measured divided by this, in case the server has moved away.
const FORGETTING_DIVISOR: u32 = 1024;

pub(super) struct Pacing {
    pub(super) longest_gathering: Duration,
    in_flight: Cell<usize>,
    last_sent: Cell<Duration>,
    /// The shortest recent round trip.
    distance: Cell<Option<Duration>>,
}

impl Pacing {
    pub(super) fn new(timeout: Duration) -> Self {
        let (in_flight, last_sent, distance) = Default::default();
        Self { longest_gathering: timeout / GATHERING_DIVISOR, in_flight, last_sent, distance }
    }

    /// Whether a batch should leave now, with this many jobs queued.
    pub(super) fn is_due(&self, queued: usize, now: Duration) -> bool {
        let distance = self.distance.get().unwrap_or_default();
        let allowed_in_flight = if now - self.last_sent.get() >= self.longest_gathering {
            MOST_IN_FLIGHT
        } else if queued >= LARGE_BATCH {
            USUAL_IN_FLIGHT + distance.div_duration_f32(LARGE_BATCH_TIME) as usize
        } else if distance >= DISTANT {
            USUAL_IN_FLIGHT
        } else if queued >= WORTH_OVERLAPPING {
            2
        } else {
            1
        };
        queued > 0 && self.in_flight.get() < allowed_in_flight.min(MOST_IN_FLIGHT)
    }

    pub(super) fn batch_sent(&self, now: Duration) {
        self.in_flight.set(self.in_flight.get() + 1);
        self.last_sent.set(now);
    }

    pub(super) fn batch_ended(&self) {
        self.in_flight.set(self.in_flight.get() - 1);
    }

    pub(super) fn in_flight(&self) -> usize {
        self.in_flight.get()
    }

    pub(super) fn measured(&self, round_trip: Duration) {
        let known = self.distance.get().map_or(round_trip, |distance| distance + round_trip / FORGETTING_DIVISOR);
        self.distance.set(Some(known.min(round_trip)));
    }
}
