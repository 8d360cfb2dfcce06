//! Lengths of time, as the attribute and the config spell them.

use std::{fmt, str::FromStr, time::Duration};

use crate::clock::millis;

pub(crate) const DAY: u64 = 86_400_000;

/// Milliseconds and spellings, largest first. The first spelling is the one we print.
const UNITS: [(u64, &[&str]); 6] = [
    (7 * DAY, &["w", "week", "weeks"]),
    (DAY, &["d", "day", "days"]),
    (3_600_000, &["h", "hr", "hrs", "hour", "hours"]),
    (60_000, &["m", "min", "mins", "minute", "minutes"]),
    (1000, &["s", "sec", "secs", "second", "seconds"]),
    (1, &["ms", "millisecond", "milliseconds"]),
];

const EXPECTED: &str = "expected seconds, or a number with a unit (ms, s, m, h, d or w) such as \"500ms\" or \"15m\"";
const EXPECTED_PERIOD: &str = "expected seconds, \"month\", or a number with a unit (ms, s, m, h, d or w) \
                               that makes whole milliseconds, such as \"500ms\" or \"15m\"";
const UNCLEAR_M: &str =
    "`M` could be minutes or months; write \"1m\" for a minute, or \"month\" for a period of a month";

/// The span of time that a rule's `calls` are allowed in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Period {
    /// A whole number of milliseconds, up to 366 days.
    Every(Duration),
    /// The UTC calendar month.
    Month,
}

impl Period {
    /// Reads `"60"` (seconds), `"500ms"`, `"1.5h"`, `"1h 30m"` or `"month"`, in any letter case.
    /// `"1M"` is an error, since it could mean a minute or a month.
    ///
    /// It is `const` so that the attribute and the config share it.
    pub const fn parse(text: &str) -> Result<Self, &'static str> {
        if text.trim_ascii().eq_ignore_ascii_case("month") {
            return Ok(Self::Month);
        }
        match parse_length(text, EXPECTED_PERIOD) {
            Ok(length) => Ok(Self::Every(length)),
            Err(problem) => Err(problem),
        }
    }

    /// Whether a limit over it is a quota, whose usage must not be lost, and not a mere rate.
    pub(crate) const fn is_quota(self) -> bool {
        self.longest() >= DAY
    }

    /// The longest that the period can be, in milliseconds.
    pub(crate) const fn longest(self) -> u64 {
        match self {
            Self::Every(length) => millis(length),
            Self::Month => 31 * DAY,
        }
    }
}

/// Reads what [`Period::parse`] does, but for `"month"`.
pub(crate) const fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    parse_length(text, EXPECTED)
}

/// `expected` is the error for text that is no length of time at all.
const fn parse_length(text: &str, expected: &'static str) -> Result<Duration, &'static str> {
    let mut rest = text.as_bytes().trim_ascii();
    let mut total = 0u128;
    let mut is_first = true;
    loop {
        let Some((digits, scale, after)) = number(rest) else { return Err(expected) };
        let (word, after) = letters(after.trim_ascii_start());
        rest = after.trim_ascii_start();
        // Other limiters mean a month by it. After another unit, as in `1H 30M`, it is minutes.
        if is_first && matches!(word, b"M") {
            return Err(UNCLEAR_M);
        }
        let unit = match unit(word) {
            Some(unit) => unit as u128,
            None if word.is_empty() && is_first && rest.is_empty() => 1000,
            None => return Err(expected),
        };
        if digits * unit % scale != 0 {
            return Err("expected a whole number of milliseconds");
        }
        total += digits * unit / scale;
        if total > u64::MAX as u128 {
            return Err("expected at most 366 days");
        }
        if rest.is_empty() {
            return Ok(Duration::from_millis(total as u64));
        }
        is_first = false;
    }
}

/// A leading decimal number, as its digits and the power of ten that divides them.
const fn number(mut text: &[u8]) -> Option<(u128, u128, &[u8])> {
    let (mut digits, mut scale, mut count, mut in_fraction) = (0, 1, 0, false);
    while let [byte, rest @ ..] = text {
        match byte {
            b'0'..=b'9' if count < 24 => {
                digits = digits * 10 + (*byte - b'0') as u128;
                count += 1;
                scale *= if in_fraction { 10 } else { 1 };
            }
            b'.' if !in_fraction => in_fraction = true,
            _ => break,
        }
        text = rest;
    }
    if count == 0 { None } else { Some((digits, scale, text)) }
}

const fn letters(text: &[u8]) -> (&[u8], &[u8]) {
    let mut length = 0;
    while length < text.len() && text[length].is_ascii_alphabetic() {
        length += 1;
    }
    text.split_at(length)
}

const fn unit(word: &[u8]) -> Option<u64> {
    let mut units: &[_] = &UNITS;
    while let [(size, spellings), other_units @ ..] = units {
        let mut spellings = *spellings;
        while let [spelling, others @ ..] = spellings {
            if word.eq_ignore_ascii_case(spelling.as_bytes()) {
                return Some(*size);
            }
            spellings = others;
        }
        units = other_units;
    }
    None
}

impl From<Duration> for Period {
    fn from(length: Duration) -> Self {
        Self::Every(length)
    }
}

impl FromStr for Period {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::parse(text)
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Every(length) = *self else { return f.write_str("month") };
        let length = millis(length);
        let [.., smallest] = &UNITS;
        let (size, spellings) = UNITS.iter().find(|(size, _)| length.is_multiple_of(*size)).unwrap_or(smallest);
        write!(f, "{}{}", length / size, spellings[0])
    }
}

impl serde::Serialize for Period {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
