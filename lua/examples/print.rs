//! Prints the whole script, for a linter or for finding the line that an error names.

fn main() {
    print!("{}", ratelimit_lua::SCRIPT);
}
