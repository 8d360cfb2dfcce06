//! The replay example, run as a program on logs whose right answers are worked out by hand.

mod harness;

use std::fs::File;
use std::process::Output;

use harness::assert_contains;
use harness::example::command;

/// A line of the combined format, `second` seconds into a day.
fn line(address: &str, second: u32, path: &str, status: u16) -> String {
    let time = format!("{:02}:{:02}:{:02}", second / 3600, second / 60 % 60, second % 60);
    format!("{address} - - [10/Oct/2026:{time} +0000] \"GET {path} HTTP/1.1\" {status} 12 \"-\" \"curl/8.5\"\n")
}

/// Runs it in a directory with the files `log` and `config`, and with the log on its standard input too.
fn run(log: impl AsRef<[u8]>, config: &str, arguments: &[&str]) -> Output {
    let directory = tempfile::tempdir().expect("a directory");
    let log_file = directory.path().join("log");
    std::fs::write(&log_file, log).expect("the log is written");
    // Nothing listens there, so a replay that used the config's store could decide nothing.
    let config = format!("[rate_limiter]\nstore = 'redis://127.0.0.1:{}'\n{config}", harness::process::free_port());
    std::fs::write(directory.path().join("config"), config).expect("the config is written");
    let input = File::open(log_file).expect("the log opens");
    command("replay").current_dir(&directory).args(arguments).stdin(input).output().expect("the replay runs")
}

/// The report, with each run of white space as one space.
fn words(output: &Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).split_whitespace().collect::<Vec<_>>().join(" ")
}

fn report(log: impl AsRef<[u8]>, config: &str) -> String {
    words(&run(log, config, &["log", "config"]))
}

const TWO_A_MINUTE: &str = "rules.api = { calls = 2, period = '1m', scope = 'PerIp', algorithm = 'SlidingLog' }";

#[test]
fn each_rule_is_judged_by_itself_on_the_logs_clock() {
    let log = [line("192.0.2.1", 0, "/", 200).repeat(5), line("192.0.2.2", 59, "/", 200).repeat(3)].concat()
        + &line("192.0.2.1", 59, "/", 200)
        + &line("192.0.2.1", 60, "/", 200);
    let others = "rules.all = { calls = 7, period = '1h', scope = 'Global', algorithm = 'FixedWindow' }
        rules.loose = { calls = 50 }
        rules.users = { scope = 'PerUser' }
        rules.keys = { scope = 'PerKey' }
        rules.places = { algorithm = 'Concurrency' }";
    let report = report(log, &format!("{TWO_A_MINUTE}\n{others}"));
    for expected in [
        "Played 10 of 10 lines, from 2 callers, over 0h 01m 01s.",
        "api: 2 per 1m, PerIp, SlidingLog Would refuse 5 requests (50.0%) from 2 callers (100.0%). \
         refused sent caller 4 7 ip:192.0.2.1 1 3 ip:192.0.2.2",
        "Global, FixedWindow Would refuse 3 requests (30.0%) from 2 callers (100.0%). \
         refused sent caller 2 7 ip:192.0.2.1 1 3 ip:192.0.2.2",
        "Played with the default period, scope; your code may differ. Would refuse nothing.",
        "users: skipped, because it is PerUser",
        "keys: skipped, because it is PerKey",
        "places: skipped, because it is Concurrency",
    ] {
        assert_contains(&report, expected);
    }
    assert!(!report.contains("too low"));
}

#[test]
fn addresses_are_grouped_and_exempted_as_the_config_says() {
    let addresses = ["2001:db8:1:100::1", "2001:db8:1:200::2", "2001:db8:1:300::3", "::ffff:192.0.2.1", "192.0.2.1"];
    let log = addresses.map(|address| line(address, 0, "/", 200).repeat(2)).concat();
    let log = log + &line("10.1.2.3", 0, "/", 200).repeat(9);
    let config = format!("ipv6_prefix = 48\nexempt_ips = ['10.0.0.0/8']\ntrusted_hops = 1\n{TWO_A_MINUTE}");
    let report = report(log, &config);
    assert_contains(&report, "6 requests (31.6%) from 2 callers (66.7%).");
    assert_contains(&report, "4 6 ip:2001:db8:1::/48 2 4 ip:192.0.2.1");
}

#[test]
fn a_rules_fields_apply() {
    let at = |second, path, status| line("192.0.2.1", second, path, status);
    let paths = ["/a?x=1", "/a?x=2", "//a", "/%61", "http://example.com/a", "/b"].map(|path| at(0, path, 200));
    let logins = [at(0, "/", 200).repeat(40), at(0, "/", 401).repeat(3), at(61, "/", 200)].concat();
    let three = at(0, "/", 200).repeat(3);
    for (fields, log, refused) in [
        ("per_path = true", paths.concat(), "3 requests"),
        ("cost = 2", three.clone(), "2 requests"),
        ("count = [401]", logins.clone(), "1 request "),
        ("count = [401], scope = 'Global'", logins.clone(), "1 request "),
        ("count = [401], ban = '5m'", logins, "2 requests"),
        ("cost = 1, ban = '5m'", [three.clone(), at(299, "/", 200), at(300, "/", 200)].concat(), "2 requests"),
        ("shadow = true", three.clone(), "1 request "),
        ("wait = '5m'", three.clone(), "1 request "),
        ("tiers.pro.calls = 9", three, "1 request "),
    ] {
        let report = report(log, &format!("enabled = false\nrules.api = {{ calls = 2, period = '1m', {fields} }}"));
        assert_contains(format!("{fields}: {report}"), &format!("Would refuse {refused}"));
    }
}

#[test]
fn logs_are_read_as_they_really_come() {
    let agent = "x".repeat(3 << 20);
    let long = format!("192.0.2.1 - - [01/Mar/2024:00:00:03 +0000] \"GET / HTTP/2.0\" 200 1 \"-\" \"{agent}\"\n");
    // The first five are within five seconds of each other, around the end of a leap day.
    let log: [&[u8]; 13] = [
        b"\xef\xbb\xbf192.0.2.1 - - [29/Feb/2024:23:59:59 +0000] \"GET / HTTP/1.0\" 200 -\r\n",
        b"192.0.2.1 - a [b] c [01/Mar/2024:05:30:01 +0530] \"GET /\\\"a\\\" HTTP/1.1\" 200 1 \"\\\"\" \"-\"\n",
        b"192.0.2.1 - \"\" [29/Feb/2024:17:00:00 -0700] \"GET /\xff\xfe HTTP/1.1\\\\\" - -\n",
        long.as_bytes(),
        b"192.0.2.1 - - [01/Mar/2024:00:00:02 +0000] \"GET /\" 200 1\n",
        b"\r\n",
        b"192.0.2.1 - - [01/Mar/2024:00:00:02 +0000] \"-\" 408 0\n",
        b"192.0.2.1 - - [01/Mar/2024:00:00:02 +0000] \"\\x16\\x03\\x01\" 400 0\n",
        b"host.example.com - - [01/Mar/2024:00:00:02 +0000] \"GET / HTTP/1.1\" 200 1\n",
        b"192.0.2.1 - - [30/Feb/2024:00:00:02 +0000] \"GET / HTTP/1.1\" 200 1\n",
        b"\0\0\0\xc3\n",
        b"fe80::1%eth0 - - [01/Mar/2024:00:00:02 +0000] \"GET / HTTP/1.1\" 200 1\n",
        b"192.0.2.1 - - [01/Mar/2024:00:00:02 +0000] \"GET /cut",
    ];
    let report = report(log.concat(), TWO_A_MINUTE);
    assert_contains(&report, "Played 6 of 13 lines, from 2 callers, over 0h 00m 05s.");
    assert_contains(&report, "3 lines with no HTTP request");
    assert_contains(&report, "4 lines that could not be read; the first is line 9, and it does not start with an IP");
    assert_contains(&report, "3 5 ip:192.0.2.1");
}

#[test]
fn lines_are_put_in_order_and_those_far_too_late_are_counted() {
    let at = |second| line("192.0.2.1", second, "/", 200);
    assert_contains(report([120, 0, 60, 121, 1, 61].map(at).concat(), TWO_A_MINUTE), "Would refuse nothing");

    // A line from the future holds up no other.
    let log = [at(80_000), at(10), at(20).repeat(100_000), at(5), at(30)].concat();
    let report = report(log, &format!("exempt_ips = ['192.0.2.1']\n{TWO_A_MINUTE}"));
    assert_contains(&report, "Played 100,003 of 100,004 lines");
    assert_contains(&report, "Left out 1 line more than 100,000 lines out of order");
}

#[test]
fn a_prefix_holds_whole_segments_and_the_log_can_be_piped() {
    let log = ["/api", "/api/a", "/api?b", "/apiary", "/"].map(|path| line("192.0.2.1", 0, path, 200)).concat();
    for arguments in [&["-", "config", "--prefix", "/api"][..], &["--prefix=/api/", "log", "config"]] {
        let report = words(&run(&log, TWO_A_MINUTE, arguments));
        assert_contains(&report, "Left out 2 lines outside the prefix");
        assert_contains(&report, "Would refuse 1 request ");
    }
}

#[test]
fn a_full_store_is_reported_and_progress_is_shown() {
    // Long names make long keys, which fill the store sooner.
    let rules = (0..8).map(|rule| format!("rules.{}{rule} = {{ period = '1d', per_path = true }}\n", "r".repeat(60)));
    let log: String = (0..30_000).map(|page| line("192.0.2.1", page / 100, &format!("/{page}"), 200)).collect();
    let output = run(log, &rules.collect::<String>(), &["log", "config"]);
    assert_contains(words(&output), "These figures may be too low");
    assert_contains(String::from_utf8_lossy(&output.stderr), "30,000 lines read (100%)");
}

#[test]
fn mistakes_are_named() {
    let good = line("192.0.2.1", 0, "/", 200);
    let (good, both) = (good.as_bytes(), &["log", "config"][..]);
    for (log, config, arguments, expected) in [
        (good, TWO_A_MINUTE, &["log"][..], "usage: replay"),
        (good, TWO_A_MINUTE, &["log", "config", "--fast"], "no option `--fast`"),
        (good, TWO_A_MINUTE, &["log", "config", "--prefix"], "starts with a slash"),
        (good, TWO_A_MINUTE, &["log", "config", "--prefix", "/api"], "no request is under /api"),
        (good, TWO_A_MINUTE, &["absent", "config"], "absent: No such file"),
        (good, TWO_A_MINUTE, &[".", "config"], ".: Is a directory"),
        (good, TWO_A_MINUTE, &["config", "log"], "log: invalid TOML"),
        (good, "", both, "no [rate_limiter.rules.NAME] section"),
        (good, "rules.api.scope = 'PerUser'", both, "api: skipped"),
        (good, "rules.api.calls = 0", both, "`calls` must be from 1"),
        (b"", TWO_A_MINUTE, both, "holds no requests"),
        (b"{\"ip\": 1}\n", TWO_A_MINUTE, both, "no request could be read; at line 1"),
        (b"\x1f\x8b\x08", TWO_A_MINUTE, both, "zcat"),
        (b"\xff\xfe1\0", TWO_A_MINUTE, both, "UTF-16"),
    ] {
        let output = run(log, config, arguments);
        assert_contains(String::from_utf8_lossy(&output.stderr), expected);
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(1), &b""[..]), "{expected}");
    }
}
