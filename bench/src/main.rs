//! Drives real HTTP against each contender, interleaved, and prints what each costs. See `bench/run`.

mod contenders;
mod delay;
mod fleet;
mod load;
mod report;
mod scaling;
mod scenarios;
mod servers;
mod tower;

use scenarios::SCENARIOS;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> Result {
    let mut arguments = std::env::args().skip(1);
    let (mut rounds, mut seconds, mut chosen) = (5, 3, Vec::new());
    while let Some(argument) = arguments.next() {
        let mut value = || arguments.next().ok_or(format!("{argument} needs a value"));
        match argument.as_str() {
            // How the benchmark starts each app, as a process whose CPU time is its own.
            "--serve" => {
                let (contender, store, port) = (value()?, value()?, value()?.parse()?);
                return match contender.as_str() {
                    "axum" | "tower-governor" | "tower" | "tower-memory" => tower::serve(&contender, &store, port),
                    _ => contenders::serve(&contender, &store, port, value()?.parse()?),
                };
            }
            "--pace" => return fleet::pace(&value()?, &value()?),
            "--rounds" => rounds = value()?.parse()?,
            "--seconds" => seconds = value()?.parse()?,
            _ => chosen.push(argument),
        }
    }
    let names: Vec<_> =
        SCENARIOS.iter().map(|scenario| scenario.name).chain(fleet::NAMES).chain(scaling::NAMES).collect();
    if chosen.is_empty() {
        chosen = names.iter().map(|name| (*name).to_owned()).collect();
    }

    for choice in &chosen {
        let (name, only) = choice.split_once(':').map_or((choice.as_str(), None), |(name, only)| (name, Some(only)));
        if fleet::NAMES.contains(&name) {
            fleet::run(name, rounds)?;
            continue;
        }
        if scaling::NAMES.contains(&name) {
            scaling::run(name, rounds)?;
            continue;
        }
        let unknown = || format!("unknown scenario {name}; expected one of {}", names.join(", "));
        let scenario = SCENARIOS.iter().find(|scenario| scenario.name == name).ok_or_else(unknown)?;
        let contenders = only.map_or(scenario.contenders.to_vec(), |only| only.split(',').collect());
        let rows = load::measure(scenario, &contenders, rounds, seconds)?;
        report::table(scenario, &rows);
    }
    Ok(())
}
