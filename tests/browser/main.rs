//! The operator's page, in a real browser. `scripts/test-browser` installs one, and runs these.

#![allow(clippy::unwrap_used)]

mod driver;
#[path = "../harness/mod.rs"]
mod harness;
mod site;

use driver::{Browser, ENTER, ESCAPE, TAB};
use harness::example::send;
use harness::redis::Redis;
use harness::{assert_contains, wait_until};
use serde_json::json;
use site::{HOSTILE, Site, TOKEN};

const STATE: &str = "//*[@id='state']";
const NOTICES: &str = "//*[@id='notices']";
const REFUSED: &str = "//*[@id='refused']";
const ENTRIES: &str = "//*[@id='entries']";
const RULES: &str = "//*[@id='rules']";
const LOOK_UP: &str = "//*[@id='look-up']";
const DONE: &str = "//*[@id='done']";
const DIALOG: &str = "//dialog";

fn button(within: &str, text: &str) -> String {
    format!("{within}//button[.='{text}']")
}

fn field(within: &str, name: &str) -> String {
    format!("{within}//*[@name='{name}']")
}

fn open_page(site: &Site) -> Browser {
    let browser = Browser::start();
    browser.open(&site.url("/open"));
    browser.sees(STATE, "Healthy");
    browser
}

#[test]
#[ignore = "scripts/test-browser runs it"]
fn a_hostile_caller_stays_text_while_being_found_blocked_raised_and_reset() {
    let redis = Redis::start();
    let site = Site::start(&redis.url());
    let browser = open_page(&site);
    browser.sees(REFUSED, "Nobody has been refused");
    browser.sees(ENTRIES, "No caller is blocked");
    browser.sees(RULES, "search 2 per 1h for each user");
    browser.sees(RULES, &format!("z{HOSTILE} 100 per 1m for each address"));

    assert_eq!(site.search(HOSTILE, 5), [200, 200, 429, 429, 429]);
    browser.sees(REFUSED, "user:sub:%22%27%3E%3Cimg%20src%3Dx%20onerror%3Ddocument.title%3D1%3E search 3");
    browser.sees(RULES, "2 admitted 3 refused");
    let chart = browser.evaluate("document.querySelector('svg[role=img]').ariaLabel");
    assert_contains(chart, "In the last hour: 2 admitted, 3 refused.");

    browser.type_in(&field(LOOK_UP, "rule"), "search");
    browser.type_in(&field(LOOK_UP, "who"), &format!("{HOSTILE}{ENTER}"));
    browser.sees(DIALOG, &format!("user {HOSTILE} Next request Refused: the budget is spent"));
    browser.press(ESCAPE);

    browser.click(&button(REFUSED, "Override"));
    browser.type_in(&field(DIALOG, "calls"), &format!("3{ENTER}"));
    browser.sees(ENTRIES, "3 per 1h search never");
    wait_until("the override applies", || site.search(HOSTILE, 1) == [200]);
    browser.click(&button(ENTRIES, "Restore"));
    browser.click(&button(DIALOG, "Restore"));
    browser.sees(ENTRIES, "No caller is blocked");

    browser.click(&button(REFUSED, "Reset"));
    browser.click(&button(DIALOG, "Cancel"));
    assert_eq!(site.search(HOSTILE, 1), [429]);
    browser.click(&button(REFUSED, "Reset"));
    browser.click(&button(DIALOG, "Reset"));
    browser.sees(DONE, "who had spent 3");

    browser.click(&button(REFUSED, "Block"));
    browser.type_in(&field(DIALOG, "note"), &format!("{HOSTILE}{ENTER}"));
    browser.sees(ENTRIES, &format!("{HOSTILE} blocked every rule in "));
    browser.sees(REFUSED, "blocked search");
    assert_eq!(site.search(HOSTILE, 1), [429]);
    assert_eq!(browser.evaluate("[document.images.length, document.title]"), json!([0, "Rate limits"]));
    browser.click(&button(ENTRIES, "Unblock"));
    browser.click(&button(DIALOG, "Unblock"));
    browser.sees(DONE, "Unblocked");
    assert_eq!(site.search(HOSTILE, 3), [200, 200, 429]);
    assert_eq!(json!(browser.complaints()), json!([]));

    // Were the script ever to take text for markup, the policy would stop it.
    let as_markup = "(() => { try { document.body.innerHTML = '<b>' } catch (error) { return error.message } })()";
    assert_contains(browser.evaluate(as_markup), "TrustedHTML");
}

#[test]
#[ignore = "scripts/test-browser runs it"]
fn it_asks_for_the_header_under_any_path_and_keeps_it_for_the_tab_alone() {
    let (site, browser) = (Site::start("memory://"), Browser::start());
    let secret = field("", "authorization");
    for path in ["/header", "/a/some%20one/v1.0/limits"] {
        assert!([401, 403].contains(&send(site.port, &format!("GET {path}/rules"), &[], "").status));
        browser.open(&site.url(path));
        browser.type_in(&secret, &format!("Bearer gu€ss{ENTER}"));
        browser.sees("//body", "only ASCII");
        browser.open(&site.url(path));
        browser.type_in(&secret, &format!("Bearer guess{ENTER}"));
        browser.sees("//body", "did not accept that value");
        browser.type_in(&secret, &format!(" {TOKEN} {ENTER}"));
        browser.sees(RULES, "search");
        browser.open(&site.url(&format!("{path}/?from=bookmark#top")));
        browser.sees(RULES, "search");
    }
    assert_eq!(browser.evaluate("[sessionStorage.length, localStorage.length, document.cookie]"), json!([2, 0, ""]));
    browser.click(&button("", "Sign out"));
    browser.sees("//body", "The server wants to know who you are");

    let tab = browser.post("window/new", json!({ "type": "tab" }));
    browser.post("window", json!({ "handle": tab["handle"] }));
    browser.open(&site.url("/header"));
    browser.sees("//body", "The server wants to know who you are");
    assert_eq!(json!(browser.complaints()), json!([]));
}

#[test]
#[ignore = "scripts/test-browser runs it"]
fn another_origin_cannot_post_with_the_operators_cookie_or_frame_the_page() {
    let (site, other, browser) = (Site::start("memory://"), Site::start("memory://"), Browser::start());
    browser.open(&site.url("/sign-in"));
    let (url, body) = (site.url("/cookie/block"), r#"{"user": "alice", "for": "1h"}"#);
    let post = |options: &str| {
        let request =
            format!("fetch('{url}', {{ method: 'POST', credentials: 'include', body: '{body}', {options} }})");
        browser.evaluate(&format!("{request}.then((response) => response.status, () => 'failed')"))
    };
    let as_json = "headers: { 'Content-Type': 'application/json' }";

    // Another port is another origin, but gets the same cookies, whatever their `SameSite`.
    browser.open(&other.url("/blank"));
    assert_eq!(post(as_json), "failed");
    for options in [
        as_json,
        "headers: { 'Content-Type': 'text/plain; application/json' }",
        &format!("body: new Blob(['{body}'])"),
        &format!("body: new Blob(['{body}'], {{ type: 'application/json' }})"),
    ] {
        assert_eq!(post(&format!("mode: 'no-cors', {options}")), 0);
    }

    let frame =
        format!("Object.assign(document.createElement('iframe'), {{ src: '{}', onload }})", site.url("/cookie"));
    browser.evaluate(&format!("new Promise((onload) => document.body.append({frame})).then(() => null)"));
    assert_contains(json!(browser.complaints()), "frame-ancestors");

    // As plain text, this form's one field spells a JSON body. The answer shows that the cookie passed the hook.
    let input = r#"<input name='{"user": "alice", "for": "1h", "note": "' value='"}'>"#;
    let form = format!("<form method=post enctype=text/plain action='{url}'>{input}<button>Win</button></form>");
    browser.evaluate(&format!("document.body.innerHTML = {}", json!(form)));
    browser.click(&button("", "Win"));
    browser.sees("//body", "expected an application/json body");
    assert_eq!(site.admin("GET /overrides", json!({}))["total"], 0);

    browser.open(&site.url("/cookie"));
    assert_eq!(post(as_json), 200);
    browser.sees(ENTRIES, "user:sub:alice blocked");
}

#[test]
#[ignore = "scripts/test-browser runs it"]
fn it_works_by_keyboard_and_a_refresh_keeps_the_focus_and_what_is_typed() {
    let site = Site::start("memory://");
    site.search("alice", 4);
    site.search("bob", 3);
    let browser = open_page(&site);
    browser.sees(REFUSED, "user:sub:bob search 1");
    let focused = || browser.evaluate("document.activeElement.ariaLabel");

    browser.type_in(&field(LOOK_UP, "who"), "192.0.");
    site.search("alice", 1);
    browser.sees(REFUSED, "user:sub:alice search 3");
    browser.press("2.0/24");
    assert_eq!(browser.evaluate("document.activeElement.value"), "192.0.2.0/24");

    // Past the path, Peek, Reset and Override is Block, whose dialog opens on its length.
    browser.press(&format!("{}{ENTER}x{ENTER}", TAB.repeat(5)));
    browser.sees(DIALOG, "The server answered 400");
    browser.press(&format!("{ESCAPE}{ENTER}"));
    let held_down = json!({ "type": "keyDown", "key": "Enter", "text": "\r", "autoRepeat": true });
    browser.devtools("Input.dispatchKeyEvent", held_down);
    assert_eq!(browser.evaluate("document.querySelector('dialog[open] form:not([aria-busy])') !== null"), true);
    browser.press(&format!("2h{ENTER}"));
    browser.sees(ENTRIES, "192.0.2.0/24 blocked every rule in 2h");

    // Bob's row overtakes Alice's while it has the focus.
    browser.type_in(&button(&format!("{REFUSED}//tr[2]"), "Peek"), TAB);
    assert_eq!(focused(), "Reset user:sub:bob under search");
    site.search("bob", 9);
    browser.sees(&format!("{REFUSED}//tbody/tr[1]"), "user:sub:bob search 10");
    assert_eq!(focused(), "Reset user:sub:bob under search");

    // A second Enter lands on Cancel.
    browser.press(&ENTER.repeat(2));
    assert_eq!(focused(), "Reset user:sub:bob under search");
    assert_eq!(site.search("bob", 1), [429]);
    browser.press(&format!("{ENTER}{TAB}{ENTER}"));
    browser.sees(DONE, "Reset user:sub:bob, who had spent 2.");
    assert_eq!(json!(browser.complaints()), json!([]));
}

#[test]
#[ignore = "scripts/test-browser runs it"]
fn long_lists_are_paged_and_fit_a_phone_in_light_and_dark() {
    let site = Site::start("memory://");
    for number in 0..25 {
        let user = format!("{number:x<64}");
        site.search(&user, 3);
        site.admin("POST /block", json!({ "user": user, "for": "1h", "note": "n".repeat(150) }));
    }
    let browser = open_page(&site);
    let rows = |id: &str| browser.evaluate(&format!("document.querySelectorAll('#{id} tbody tr').length"));
    browser.click(&button(REFUSED, "Show the top 25"));
    assert_eq!([rows("refused"), rows("entries")], [25, 20]);
    browser.click(&button(ENTRIES, "Next page"));
    wait_until("the last page shows", || rows("entries") == 5);
    browser.click(&button(ENTRIES, "Previous page"));
    wait_until("the first page shows", || rows("entries") == 20);

    for width in [320, 390, 720, 1100] {
        let screen = json!({ "width": width, "height": 800, "deviceScaleFactor": 1, "mobile": true });
        browser.devtools("Emulation.setDeviceMetricsOverride", screen);
        assert_eq!(browser.evaluate("document.documentElement.scrollWidth"), width);
    }
    let brightness = ["light", "dark"].map(|scheme| {
        let features = json!([{ "name": "prefers-color-scheme", "value": scheme }]);
        browser.devtools("Emulation.setEmulatedMedia", json!({ "features": features }));
        browser.evaluate("Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/))").as_u64().unwrap()
    });
    assert!(brightness[0] > 200 && brightness[1] < 50, "{brightness:?}");
}

#[test]
#[ignore = "scripts/test-browser runs it"]
fn an_outage_and_a_lost_server_are_told_in_words() {
    let mut redis = Redis::start();
    let site = Site::start(&redis.url());
    site.search("alice", 3);
    let browser = open_page(&site);
    browser.sees(REFUSED, "user:sub:alice");
    browser.sees("//*[@id='refused-about']", "all servers");

    redis.kill();
    site.search("bob", 1);
    browser.sees(STATE, "Degraded");
    browser.sees(NOTICES, "this instance only");
    browser.sees(RULES, "decided without the store");
    browser.click(&button(REFUSED, "Peek"));
    browser.sees(DIALOG, "The server answered 503");
    browser.press(ESCAPE);

    drop(site);
    browser.sees(STATE, "No answer");
    browser.sees(REFUSED, "The server did not answer. What is shown may be out of date.");
    browser.sees(REFUSED, "user:sub:alice");
    assert_eq!(json!(browser.complaints()), json!([]));
}
