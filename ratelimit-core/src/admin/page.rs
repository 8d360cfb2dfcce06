//! The operator's page: the files in `page/`, joined into one document. It holds no data, and asks the API for all.

use std::sync::LazyLock;

use sha2::{Digest, Sha256};

use super::AdminRequest;
use crate::admission::response::{Header, Reply};

const HTML: &str = include_str!("page/index.html");
const STYLE: &str = include_str!("page/style.css");
/// One module, so each file sees the names of the others.
const SCRIPT: &str = concat!(
    include_str!("page/elements.js"),
    include_str!("page/words.js"),
    include_str!("page/api.js"),
    include_str!("page/chart.js"),
    include_str!("page/views.js"),
    include_str!("page/actions.js"),
    include_str!("page/main.js"),
);

static PAGE: LazyLock<Page> = LazyLock::new(|| Page::join(HTML, STYLE, SCRIPT));

static HEADERS: LazyLock<[(Header, &str); 4]> = LazyLock::new(|| {
    [
        (Header::ContentType, "text/html; charset=utf-8"),
        (Header::ContentSecurityPolicy, &PAGE.policy),
        (Header::ContentTypeOptions, "nosniff"),
        (Header::CacheControl, "no-store"),
    ]
});

impl AdminRequest<'_> {
    /// The operator's page, for a `GET` of the scope's root. `path` is what follows the scope's own path.
    ///
    /// An adapter calls this before the app's hook: the page holds no data, and a browser that opens an address
    /// cannot send the header that a hook may want.
    pub fn page(method: &str, path: &str) -> Option<Reply> {
        let is_page = method == "GET" && matches!(path, "" | "/");
        is_page.then(|| Reply { status: 200, headers: &*HEADERS, body: PAGE.document.clone().into_bytes() })
    }
}

#[derive(Debug, PartialEq)]
struct Page {
    document: String,
    /// Lets this script and this style run and nothing else, and forbids the script to make markup from text.
    policy: String,
}

impl Page {
    fn join(html: &str, style: &str, script: &str) -> Self {
        // A browser turns CRLF into LF before it hashes, and a checkout may have either.
        let [html, style, script] = [html, style, script].map(|text| text.replace("\r\n", "\n"));
        let [style_hash, script_hash] = [&style, &script].map(|text| base64(&Sha256::digest(text)));
        Self {
            document: html.replacen("/* style */", &style, 1).replacen("/* script */", &script, 1),
            policy: format!(
                "default-src 'none'; script-src 'sha256-{script_hash}'; style-src 'sha256-{style_hash}'; \
                 connect-src 'self'; frame-ancestors 'none'; form-action 'none'; base-uri 'none'; \
                 require-trusted-types-for 'script'"
            ),
        }
    }
}

fn base64(bytes: &[u8]) -> String {
    const DIGITS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let mut text = String::new();
    for group in bytes.chunks(3) {
        let bits = group.iter().zip([16, 8, 0]).fold(0, |bits, (byte, shift)| bits | usize::from(*byte) << shift);
        for (index, shift) in [18, 12, 6, 0].into_iter().enumerate() {
            text.push(if index <= group.len() { DIGITS[bits >> shift & 63].into() } else { '=' });
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_policy_has_the_hashes_of_what_is_served() {
        for (opening, closing) in [("<style>", "</style>"), ("<script type=\"module\">", "</script>")] {
            let inside = PAGE.document.split(opening).nth(1).and_then(|rest| rest.split(closing).next());
            let hash = base64(&Sha256::digest(inside.expect("the element is there")));
            assert!(PAGE.policy.contains(&format!("'sha256-{hash}'")), "{opening}");
        }
        assert_eq!(base64(&Sha256::digest("")), "47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU=");
    }

    #[test]
    fn line_endings_change_nothing() {
        let [html, style, script] = [HTML, STYLE, SCRIPT].map(|text| text.replace('\r', "").replace('\n', "\r\n"));
        assert_eq!(Page::join(&html, &style, &script), *PAGE);
    }

    #[test]
    fn only_a_get_of_the_root_goes_ahead_of_the_hook() {
        assert!(["", "/"].iter().all(|path| AdminRequest::page("GET", path).is_some()));
        assert!(AdminRequest::page("POST", "/").or(AdminRequest::page("GET", "/rules")).is_none());
    }
}
