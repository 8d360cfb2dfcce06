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
}

#[derive(Debug, Clone, Copy)]
pub struct Charge {
    pub time: u64,
    pub amount: u64,
    /// Whether its permit is still held, and not yet settled.
    pub is_open: bool,
}

fn month(time: u64) -> (u64, usize) {
    let mut days = time / DAY;
    for year in 1970u64.. {
        let is_leap = year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400));
        for (month, length) in
            [31, 28 + u64::from(is_leap), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31].into_iter().enumerate()
        {
            if days < length {
                return (year, month);
            }
            days -= length;
        }
    }
    unreachable!()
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
        let Period::Every(period) = self.period else { return calls - sum(&|charge| month(charge.time) == month(now)) };
        let period = period.as_millis() as u64;
        let window = |back: u64| sum(&|charge| charge.time / period + back == now / period);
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
