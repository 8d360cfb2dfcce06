use super::*;
use crate::config::RuleOptions;
use crate::rule::{OnError, Rule};

fn section(keys: &str) -> Node {
    toml::from_str(keys).expect("the test's TOML is valid")
}

/// The limiter as it starts: on the file and the environment, with more set in code.
fn start(file: &str, environment: &str, in_code: impl FnOnce(&mut RateLimiterOptions)) -> Result<Version, Error> {
    let mut options = RateLimiterOptions::memory().updated(&[], &[section(file), section(environment)])?;
    in_code(&mut options);
    Ok(Version { section: section(file), options })
}

#[test]
fn a_value_set_in_code_survives_until_the_file_changes_that_key() -> Result<(), Error> {
    let running = start("default_calls = 5\nrules.a.calls = 1", "", |options| {
        (options.default_calls, options.ipv6_prefix, options.messages.user) = (7, 64, "code".into());
        options.rules.entry("a".into()).or_default().rule.cost = Some(2);
    })?;
    let mut expected = running.options.clone();
    expected.messages.guest = "file".into();
    expected.rules.entry("a".into()).or_default().rule.calls = Some(3);
    let edited = "DefaultCalls = '5'\nrules.a.calls = 3\nmessages.guest = 'file'";
    assert_eq!(running.options_after(&section(edited), section(""))?, expected);

    // 56 is the default, and writing it is still a change.
    let options = running.options_after(&section("default_calls = 6\nipv6_prefix = 56"), section(""))?;
    assert_eq!((options.default_calls, options.ipv6_prefix), (6, 56));
    Ok(())
}

#[test]
fn a_removed_key_goes_back_to_its_default() -> Result<(), Error> {
    let file = "FailOpen = true\njwt.secret = 's'\nrules.a.calls = 1\nrules.b.tiers.pro.calls = 2";
    let add_cost = |options: &mut RateLimiterOptions| options.rules.entry("a".into()).or_default().rule.cost = Some(2);
    let options = start(file, "", add_cost)?.options_after(&section(""), section(""))?;
    assert_eq!((options.on_error, options.jwt), (OnError::Local, None));
    assert_eq!(options.rules, [("a".into(), RuleOptions { rule: Rule::new().cost(2), ..Default::default() })].into());

    let without_store = start("store = 'redis://a'", "", |_| ())?.options_after(&section(""), section(""));
    assert!(without_store.is_err_and(|error| error.to_string().contains("`store` is required")));
    Ok(())
}

#[test]
fn the_environment_still_outranks_the_file() -> Result<(), Error> {
    let environment = "DEFAULT_CALLS = 9\nIPV6_PREFIX = 48\nRULES.LOG_IN.CALLS = 8";
    let running = start("default_calls = 5\nrules.log-in.calls = 1", environment, |options| options.ipv6_prefix = 64)?;
    for file in ["default_calls = 6\nrules.log-in.calls = 2", "rules.log-in = {}"] {
        assert_eq!(running.options_after(&section(file), section(environment))?, running.options, "{file}");
    }
    Ok(())
}

#[tokio::test]
async fn each_edit_is_laid_over_the_options_last_accepted() -> Result<(), Box<dyn std::error::Error>> {
    let directory = tempfile::tempdir()?;
    let path = directory.path().join("a.json");
    let write = |keys: &str| std::fs::write(&path, format!("{{ rate_limiter: {{ {keys} }} }}"));
    write("")?;
    let mut in_code = RateLimiterOptions::memory();
    in_code.default_calls = 7;
    let mut watch = Watch::new(path.clone(), in_code.clone())?;

    write("default_calls: 1")?;
    assert_eq!(watch.changed().await?.default_calls, 1);
    write("")?;
    assert_eq!(watch.changed().await?, in_code);

    write(&format!("a: {}", "[".repeat(20_000)))?;
    assert!(watch.changed().await.is_err_and(|error| error.to_string().contains("nested more than 64 deep")));
    assert!(tokio::time::timeout(INTERVAL * 3, watch.changed()).await.is_err(), "one edit is reported once");

    write("default_calls: 1")?;
    watch.changed().await?;
    watch.accept();
    write("")?;
    assert_eq!(watch.changed().await?.default_calls, 100);
    Ok(())
}
