//! Where a `FixedWindow`'s windows start.

use std::fmt;
use std::str::FromStr;
use std::time::SystemTime;

use super::period::DAY;

const EXPECTED: &str = "expected \"first\", or an RFC 3339 time with its offset, such as \"2026-01-31T09:00:00Z\"";
const MINUTE: i64 = 60_000;
/// The years 0 to 9999, in epoch milliseconds.
const EARLIEST: i64 = -62_167_219_200_000;
const LATEST: i64 = 253_402_300_799_999;

/// Where a `FixedWindow`'s windows start: at a time, or with each caller's first request.
///
/// ```
/// # use ratelimit_core::Anchor;
/// let tokyo_midnight: Anchor = "2026-03-01T00:00:00+09:00".parse()?;
/// let now = Anchor::from(std::time::SystemTime::now());
/// # Ok::<(), &str>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Anchor {
    /// A window opens with the caller's first request.
    First,
    /// One window starts at this time, and the others a whole number of periods before or after it.
    #[non_exhaustive]
    At {
        /// Milliseconds since the epoch.
        millis: i64,
        /// Minutes east of UTC. Months are counted on that zone's calendar.
        offset: i16,
    },
}

impl Anchor {
    /// Reads `"first"` or an RFC 3339 time. It is `const` so that the attribute and the config share it.
    pub const fn parse(text: &str) -> Result<Self, &'static str> {
        let text = text.trim_ascii();
        if text.eq_ignore_ascii_case("first") {
            return Ok(Self::First);
        }
        let [
            y1,
            y2,
            y3,
            y4,
            b'-',
            m1,
            m2,
            b'-',
            d1,
            d2,
            b'T' | b't' | b' ',
            h1,
            h2,
            b':',
            n1,
            n2,
            b':',
            s1,
            s2,
            ref rest @ ..,
        ] = *text.as_bytes()
        else {
            return Err(EXPECTED);
        };
        let (year, month, day) = (number(&[y1, y2, y3, y4]), number(&[m1, m2]), number(&[d1, d2]));
        let (hour, minute, second) = (number(&[h1, h2]), number(&[n1, n2]), number(&[s1, s2]));
        let (
            Some(year),
            Some(month @ 1..=12),
            Some(day @ 1..),
            Some(hour @ ..24),
            Some(minute @ ..60),
            Some(second @ ..60),
        ) = (year, month, day, hour, minute, second)
        else {
            return Err(EXPECTED);
        };
        let days = first_day(year, month) + day - 1;
        if days >= first_day(year, month + 1) {
            return Err("that month has no such day");
        }
        let (fraction, zone) = fraction(rest);
        let Some(offset) = offset(zone) else { return Err(EXPECTED) };
        let local = days * DAY as i64 + (hour * 60 + minute) * MINUTE + second * 1000 + fraction;
        Ok(Self::At { millis: local - offset * MINUTE, offset: offset as i16 })
    }
}

const fn number(mut digits: &[u8]) -> Option<i64> {
    let mut value = 0;
    while let [digit @ b'0'..=b'9', rest @ ..] = digits {
        (value, digits) = (value * 10 + (*digit - b'0') as i64, rest);
    }
    if digits.is_empty() { Some(value) } else { None }
}

/// The milliseconds in a leading `.123`, and what follows.
const fn fraction(text: &[u8]) -> (i64, &[u8]) {
    let [b'.', after_point @ ..] = text else { return (0, text) };
    let (mut millis, mut weight, mut rest) = (0, 100, after_point);
    while let [digit @ b'0'..=b'9', after @ ..] = rest {
        (millis, weight, rest) = (millis + (*digit - b'0') as i64 * weight, weight / 10, after);
    }
    (millis, rest)
}

/// In minutes.
const fn offset(zone: &[u8]) -> Option<i64> {
    match *zone {
        [b'Z' | b'z'] => Some(0),
        [sign @ (b'+' | b'-'), h1, h2, b':', m1, m2] => match (number(&[h1, h2]), number(&[m1, m2])) {
            (Some(hours @ ..24), Some(minutes @ ..60)) => {
                Some((hours * 60 + minutes) * if sign == b'+' { 1 } else { -1 })
            }
            _ => None,
        },
        _ => None,
    }
}

/// The days from 1970 to the first of a month, which may be the 13th. Years are counted from March, which puts each
/// leap day at the end of its year.
const fn first_day(year: i64, month: i64) -> i64 {
    let (year, month) = if month < 3 { (year - 1, month + 9) } else { (year, month - 3) };
    let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
    year * 365 + leap_days + (153 * month + 2) / 5 - 719_468
}

impl From<SystemTime> for Anchor {
    fn from(time: SystemTime) -> Self {
        let millis = match time.duration_since(SystemTime::UNIX_EPOCH) {
            Ok(after) => after.as_millis().min(LATEST as u128) as i64,
            Err(before) => -(before.duration().as_millis().min(-EARLIEST as u128) as i64),
        };
        Self::At { millis, offset: 0 }
    }
}

impl FromStr for Anchor {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::parse(text)
    }
}

impl TryFrom<&str> for Anchor {
    type Error = &'static str;

    fn try_from(text: &str) -> Result<Self, Self::Error> {
        Self::parse(text)
    }
}

impl fmt::Display for Anchor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::At { millis, offset } = *self else { return f.write_str("first") };
        let local = millis + i64::from(offset) * MINUTE;
        let (days, time) = (local.div_euclid(DAY as i64), local.rem_euclid(DAY as i64));
        let year = (1968 + days * 400 / 146_097..).find(|year| first_day(year + 1, 1) > days).unwrap_or_default();
        let month = (1..12).find(|month| first_day(year, month + 1) > days).unwrap_or(12);
        let (day, seconds) = (days - first_day(year, month) + 1, time / 1000);
        write!(f, "{year:04}-{month:02}-{day:02}T{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)?;
        if time % 1000 > 0 {
            write!(f, ".{:03}", time % 1000)?;
        }
        match offset {
            0 => f.write_str("Z"),
            _ => write!(f, "{}{:02}:{:02}", if offset < 0 { '-' } else { '+' }, offset.abs() / 60, offset.abs() % 60),
        }
    }
}

impl serde::Serialize for Anchor {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> serde::Deserialize<'de> for Anchor {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
