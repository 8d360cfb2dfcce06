//! Tables.

use crate::load::{Figures, Row};
use crate::scenarios::Scenario;

/// Markdown. The ratios are to the peer, or where it is absent to the first row.
pub fn table(scenario: &Scenario, rows: &[Row<'_>]) {
    let find = |name: &str| rows.iter().find(|(contender, _)| contender.starts_with(name));
    let (base_name, base) = find("peer").unwrap_or(&rows[0]);

    println!("\n### {} (ratios to {base_name})\n", scenario.title);
    println!(
        "| Limiter | Requests/s | Ratio | Redis µs | Decisions per Redis core, ratio | App µs | Median µs | p99 µs |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    for (name, Figures { rate, app_cpu, redis_cpu, median, p99 }) in rows {
        let per_core = if base.redis_cpu > 0.1 && *name != "none" {
            format!("{:.2}", base.redis_cpu / redis_cpu)
        } else {
            String::new()
        };
        let (ratio, rate) = (rate / base.rate, (rate / 100.0).round() * 100.0);
        println!("| {name} | {rate} | {ratio:.2} | {redis_cpu:.2} | {per_core} | {app_cpu:.1} | {median} | {p99} |");
    }
}
