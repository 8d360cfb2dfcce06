//! The rules at their most naive: keep every charge for ever, and go over them all each time.

use ratelimit_core::{Algorithm, Period};

const DAY: u64 = 86_400_000;

#[derive(Debug, Clone, Copy)]
pub struct Terms {
    pub algorithm: Algorithm,
    pub period: Period,
    pub calls: u64,
    /// Equal to `calls` where there is no bucket.
    pub burst: u64,
    pub ban: Option<u64>,
    pub anchor: Option<Anchor>,
}

#[derive(Debug, Clone, Copy)]
pub struct Charge {
    pub time: u64,
    pub amount: u64,
    /// Whether its permit is still held, and not yet settled.
    pub is_open: bool,
}

/// A day of January 2031 from 1 to 31, a minute of that day, and the hours that the zone is ahead of UTC.
#[derive(Debug, Clone, Copy)]
pub struct Anchor {
    pub day: u64,
    pub minute: u64,
    pub zone: i64,
}

impl Anchor {
    pub fn text(self) -> String {
        format!("2031-01-{:02}T{:02}:{:02}:00{:+03}:00", self.day, self.minute / 60, self.minute % 60, self.zone)
    }

    fn local(self, time: u64) -> u64 {
        time.checked_add_signed(self.zone * 3_600_000).unwrap()
    }
}

/// How many monthly cycles have begun by `time`.
fn cycle(time: u64, anchor: Anchor) -> usize {
    let is_leap = |year: u64| year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400));
    let lengths = (1970..).flat_map(|year| [31, 28 + u64::from(is_leap(year)), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]);
    let starts = lengths.scan(0, |first_day, length: u64| {
        let day = std::mem::replace(first_day, *first_day + length) + anchor.day.min(length) - 1;
        Some(day * DAY + anchor.minute * 60_000)
    });
    starts.take_while(|start| *start <= anchor.local(time)).count()
}

/// The number of the window that `time` is in.
fn window(time: u64, period: u64, anchor: Option<Anchor>) -> i64 {
    const JANUARY_2031: u64 = 1_924_992_000_000;
    let since_anchor = anchor.map_or(time as i64, |anchor| {
        anchor.local(time) as i64 - (JANUARY_2031 + (anchor.day - 1) * DAY + anchor.minute * 60_000) as i64
    });
    since_anchor.div_euclid(period as i64)
}

impl Terms {
    pub fn has_bucket(&self) -> bool {
        matches!(self.algorithm, Algorithm::TokenBucket | Algorithm::Hybrid)
    }

    /// What can be spent at `now`. Below zero in an overdraft.
    pub fn room(&self, charges: &[Charge], now: u64) -> i128 {
        let sum = |counts: &dyn Fn(&Charge) -> bool| {
            charges.iter().filter(|c| counts(c)).map(|c| i128::from(c.amount)).sum::<i128>()
        };
        let calls = i128::from(self.calls);
        let Period::Every(period) = self.period else {
            let anchor = self.anchor.unwrap_or(Anchor { day: 1, minute: 0, zone: 0 });
            let current = cycle(now, anchor);
            return calls - sum(&|charge| cycle(charge.time, anchor) == current);
        };
        let period = period.as_millis() as u64;
        let number = |time| window(time, period, self.anchor);
        let window = |back: i64| sum(&|charge| number(charge.time) + back == number(now));
        let log = || calls - sum(&|charge| charge.time + period > now);
        // In 1/period parts of a token.
        let bucket = || {
            let (period, full) = (i128::from(period), i128::from(self.burst) * i128::from(period));
            let refill = |level: i128, from: u64, to: u64| full.min(level + i128::from(to - from) * calls);
            let spend =
                |(level, last), c: &Charge| (refill(level, last, c.time) - i128::from(c.amount) * period, c.time);
            let (level, last) = charges.iter().fold((full, 0), spend);
            refill(level, last, now).div_euclid(period)
        };
        match self.algorithm {
            Algorithm::FixedWindow => calls - window(0),
            Algorithm::SlidingLog => log(),
            Algorithm::TokenBucket => bucket(),
            Algorithm::Hybrid if self.burst == self.calls => log(),
            Algorithm::Hybrid => log().min(bucket()),
            Algorithm::SlidingWindow => {
                let (overlap, period) = (i128::from(period - now % period), i128::from(period));
                ((calls - window(0)) * period - window(1) * overlap).div_euclid(period)
            }
            Algorithm::Concurrency => calls - sum(&|charge| charge.is_open),
            other => panic!("the model lacks {other}"),
        }
    }
}
