//! One line of a log in the common or the combined format:
//!
//!     192.0.2.1 - alice [10/Oct/2026:13:55:36 -0700] "GET /search?q=a HTTP/1.1" 200 2326 "-" "curl/8.5"

use std::net::IpAddr;

pub struct Request {
    pub address: IpAddr,
    /// Seconds since the epoch.
    pub time: u64,
    /// Percent-encoded, and without the query.
    pub path: String,
    /// 0 where the log has none.
    pub status: u16,
}

/// The line's request. `None` is a connection that sent no HTTP request, and so never reached the app.
pub fn parse(line: &str) -> Result<Option<Request>, &'static str> {
    let (address, rest) = line.split_once(' ').ok_or("it is not in the common or the combined format")?;
    // A link-local address ends in its interface, as in `fe80::1%eth0`.
    let address = address.parse().or_else(|_| address.split('%').next().unwrap_or_default().parse());
    let address = address.map_err(|_| "it does not start with an IP address")?;

    // The user's name may hold spaces and brackets, but a quote in it is escaped.
    let (before, rest) = rest.split_once("] \"").ok_or("it has no [time] followed by a \"request\"")?;
    let time = before.rsplit_once('[').and_then(|(_, time)| epoch_seconds(time));
    let time = time.ok_or("its time is not like [10/Oct/2026:13:55:36 -0700]")?;

    let (request, rest) = split_at_closing_quote(rest).ok_or("its request has no closing quote")?;
    let status = match rest.split_ascii_whitespace().next().unwrap_or_default() {
        "-" => 0,
        status => status.parse().map_err(|_| "no status follows its request")?,
    };
    Ok(path(request).map(|path| Request { address, time, path, status }))
}

fn split_at_closing_quote(text: &str) -> Option<(&str, &str)> {
    let is_escaped = |at: usize| (at - text[..at].trim_end_matches('\\').len()) % 2 == 1;
    let (end, _) = text.match_indices('"').find(|(at, _)| !is_escaped(*at))?;
    Some((&text[..end], &text[end + 1..]))
}

/// The path in `GET /path?query HTTP/1.1`, or in a request to a proxy, `GET http://host/path HTTP/1.1`.
fn path(request: &str) -> Option<String> {
    let mut target = request.split(' ').nth(1)?.split('?').next()?;
    if !target.starts_with('/') {
        let (_, host_and_path) = target.split_once("://")?;
        target = host_and_path.find('/').map_or("/", |slash| &host_and_path[slash..]);
    }
    // Servers log an unusual byte as `\xE9`, which is the byte that a client means by `%E9`.
    Some(if target.contains('\\') { target.replace("\\x", "%") } else { target.to_owned() })
}

/// Reads `10/Oct/2026:13:55:36 -0700`.
fn epoch_seconds(time: &str) -> Option<u64> {
    const MONTHS: [&str; 12] = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
    const DAYS_BEFORE: [i64; 13] = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365];

    let number = |from, to, most| time.get(from..to)?.parse().ok().filter(|number| (0..=most).contains(number));
    let name = time.get(3..6)?;
    let (month, year) = (MONTHS.iter().position(|month| *month == name)?, number(7, 11, 2099)?);
    // Until 2100, every fourth year is a leap year.
    let days_before = |month: usize| DAYS_BEFORE[month] + i64::from(month >= 2 && year % 4 == 0);
    let day = number(0, 2, days_before(month + 1) - days_before(month)).filter(|day| *day > 0)?;
    let days = (year - 1970) * 365 + (year - 1969) / 4 + days_before(month) + day - 1;
    let local = days * 86_400 + number(12, 14, 23)? * 3600 + number(15, 17, 59)? * 60 + number(18, 20, 60)?;

    let offset = number(22, 24, 23)? * 3600 + number(24, time.len(), 59)? * 60;
    match time.get(20..22)? {
        " +" => (local - offset).try_into().ok(),
        " -" => (local + offset).try_into().ok(),
        _ => None,
    }
}
