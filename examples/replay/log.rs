//! Streams a log's requests in the order of their times, and counts the lines that it leaves out.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, IsTerminal, Read, stderr, stdin};
use std::path::Path;
use std::time::{Duration, Instant};

use crate::Result;
use crate::line::{self, Request};
use crate::report::number;

/// How many requests are read ahead, to be put in order. It is a count and not a time, so that one line with a wrong
/// date cannot make all the others late.
pub const READ_AHEAD: usize = 100_000;
/// The rest of a longer line is passed over. What is needed comes before the referrer and the user agent.
const LONGEST_LINE: u64 = 1 << 20;

/// What became of the lines.
#[derive(Default)]
pub struct Counts {
    pub lines: u64,
    pub played: u64,
    pub outside_prefix: u64,
    pub without_request: u64,
    pub late: u64,
    pub unreadable: u64,
    /// Its line number, and the cause.
    pub first_unreadable: Option<(u64, &'static str)>,
    /// The first and the last time that was played.
    pub span: Option<(u64, u64)>,
}

pub struct Log {
    name: String,
    reader: Box<dyn BufRead>,
    is_at_end: bool,
    prefix: Option<String>,
    /// The requests that have been read ahead, by their second, and the sum of their weights.
    held: BTreeMap<u64, Vec<Request>>,
    held_weight: usize,
    counts: Counts,
    progress: Progress,
}

/// A long path counts as several requests, so that reading ahead takes bounded memory.
fn weight(request: &Request) -> usize {
    1 + request.path.len() / 512
}

/// As for a scope, `/api` holds `/api` and `/api/items`, but not `/apiary`.
fn is_under(prefix: &str, path: &str) -> bool {
    path.strip_prefix(prefix.trim_end_matches('/')).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

impl Log {
    pub fn open(path: &Path, prefix: Option<String>) -> Result<Self> {
        let name = path.display().to_string();
        let with_name = |error| format!("{name}: {error}");
        let (mut reader, size): (Box<dyn BufRead>, _) = if name == "-" {
            (Box::new(stdin().lock()), 0)
        } else {
            let file = File::open(path).map_err(with_name)?;
            let size = file.metadata().map_err(with_name)?.len();
            (Box::new(BufReader::new(file)), size)
        };
        match reader.fill_buf().map_err(with_name)? {
            [0x1f, 0x8b, ..] => return Err(format!("{name} is compressed: pipe it through zcat, and give `-`").into()),
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => return Err(format!("{name} is UTF-16: save it as UTF-8").into()),
            // A byte order mark.
            [0xef, 0xbb, 0xbf, ..] => reader.consume(3),
            _ => {}
        }
        let progress = Progress { size, read: 0, shown: Instant::now(), is_on_terminal: stderr().is_terminal() };
        let (held, counts) = Default::default();
        Ok(Self { name, reader, is_at_end: false, prefix, held, held_weight: 0, counts, progress })
    }

    /// The requests of the earliest second that is left, in the log's order.
    pub fn next_second(&mut self) -> Result<Option<Vec<Request>>> {
        let mut line = Vec::new();
        while !self.is_at_end && self.held_weight <= READ_AHEAD {
            self.read_line(&mut line).map_err(|error| format!("{}: {error}", self.name))?;
            if !self.is_at_end {
                self.take(String::from_utf8_lossy(&line).trim_ascii());
            }
            self.progress.show(&self.counts);
        }
        let Some((time, requests)) = self.held.pop_first() else { return Ok(None) };
        self.held_weight -= requests.iter().map(weight).sum::<usize>();
        self.counts.played += requests.len() as u64;
        self.counts.span = Some((self.counts.span.map_or(time, |(first, _)| first), time));
        self.progress.show(&self.counts);
        Ok(Some(requests))
    }

    fn read_line(&mut self, line: &mut Vec<u8>) -> std::io::Result<()> {
        line.clear();
        let length = self.reader.by_ref().take(LONGEST_LINE).read_until(b'\n', line)? as u64;
        let is_cut = length == LONGEST_LINE && !line.ends_with(b"\n");
        self.progress.read += length + if is_cut { self.reader.skip_until(b'\n')? as u64 } else { 0 };
        self.is_at_end = length == 0;
        Ok(())
    }

    fn take(&mut self, line: &str) {
        let counts = &mut self.counts;
        counts.lines += 1;
        match line::parse(line) {
            _ if line.is_empty() => counts.without_request += 1,
            Ok(None) => counts.without_request += 1,
            Ok(Some(request)) if self.prefix.as_ref().is_some_and(|prefix| !is_under(prefix, &request.path)) => {
                counts.outside_prefix += 1;
            }
            Ok(Some(request)) if counts.span.is_some_and(|(_, last)| request.time < last) => counts.late += 1,
            Ok(Some(request)) => {
                self.held_weight += weight(&request);
                self.held.entry(request.time).or_default().push(request);
            }
            Err(cause) => {
                counts.unreadable += 1;
                counts.first_unreadable.get_or_insert((counts.lines, cause));
            }
        }
    }

    /// A log with nothing to play is an error, since "nobody would be refused" would mislead.
    pub fn finish(self) -> Result<Counts> {
        if self.progress.is_on_terminal {
            eprint!("{ERASE_LINE}");
        }
        let problem = match (&self.counts, self.prefix) {
            (Counts { played: 1.., .. }, _) => return Ok(self.counts),
            (Counts { outside_prefix: 1.., .. }, Some(prefix)) => format!("no request is under {prefix}"),
            (Counts { first_unreadable: Some((line, cause)), .. }, _) => {
                format!("no request could be read; at line {line}, {cause}")
            }
            _ => "it holds no requests".into(),
        };
        Err(format!("{}: {problem}", self.name).into())
    }
}

const ERASE_LINE: &str = "\r\x1b[K";

struct Progress {
    /// In bytes, as is `read`. It is 0 for a pipe.
    size: u64,
    read: u64,
    shown: Instant,
    is_on_terminal: bool,
}

impl Progress {
    fn show(&mut self, counts: &Counts) {
        if self.shown.elapsed() < Duration::from_secs(1) {
            return;
        }
        self.shown = Instant::now();
        let share = (self.read * 100).checked_div(self.size).map(|share| format!(" ({}%)", share.min(100)));
        let (start, end) = if self.is_on_terminal { (ERASE_LINE, "") } else { ("", "\n") };
        let (lines, played) = (number(counts.lines), number(counts.played));
        eprint!("{start}{lines} lines read{}, {played} played{end}", share.unwrap_or_default());
    }
}
