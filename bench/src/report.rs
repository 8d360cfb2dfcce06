//! Tables and the chart.

use crate::load::{Figures, Row};
use crate::scenarios::Scenario;

/// Markdown. The ratios are to the peer, or where it is absent to Hybrid.
pub fn table(scenario: &Scenario, rows: &[Row<'_>]) {
    let find = |name: &str| rows.iter().find(|(contender, _)| contender.starts_with(name));
    let (base_name, base) = find("peer").or(find("Hybrid")).unwrap_or(&rows[0]);
    let added = |figures: &Figures| find("none").map(|(_, none)| figures.app_cpu + figures.redis_cpu - none.app_cpu);
    let ratio = |value: Option<f64>, base: Option<f64>| match value.zip(base) {
        Some((value, base)) if base > 0.0 => format!("{:.2}", value / base),
        _ => String::new(),
    };

    println!("\n### {} (ratios to {base_name})\n", scenario.title);
    println!("| Limiter | Requests/s | Ratio | Redis µs | Ratio | App µs | Added CPU, ratio | Median µs | p99 µs |");
    println!("|---|--:|--:|--:|--:|--:|--:|--:|--:|");
    for (name, figures @ Figures { rate, app_cpu, redis_cpu, median, p99 }) in rows {
        let rate_ratio = ratio(Some(*rate), Some(base.rate));
        let (redis_ratio, added) = (ratio(Some(*redis_cpu), Some(base.redis_cpu)), ratio(added(figures), added(base)));
        let rate = (rate / 100.0).round() * 100.0;
        println!(
            "| {name} | {rate} | {rate_ratio} | {redis_cpu:.2} | {redis_ratio} | {app_cpu:.1} | {added} | {median} | {p99} |"
        );
    }
}

/// An SVG of decisions for each second of Redis CPU.
pub fn chart(rows: &[Row<'_>]) -> String {
    let single_rules = rows.iter().filter(|(name, figures)| figures.redis_cpu > 0.1 && !name.starts_with("stack"));
    let mut bars: Vec<_> = single_rules.map(|(name, figures)| (*name, 1000.0 / figures.redis_cpu)).collect();
    bars.sort_by(|a, b| b.1.total_cmp(&a.1));

    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='720' height='{}' font-family='sans-serif' font-size='13'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='16' y='26' font-size='15' font-weight='bold'>Thousands of decisions from one second of Redis CPU</text>\n",
        56 + 26 * bars.len()
    );
    for (index, (name, decisions)) in bars.iter().enumerate() {
        let (y, width) = (44 + 26 * index, decisions / bars[0].1 * 440.0);
        let colour = if name.starts_with(char::is_uppercase) { "#1f6feb" } else { "#9aa4af" };
        let name = name.replace("peer", "actix-extensible-rate-limit").replace("script-", "hand-written ");
        svg += &format!(
            "<text x='210' y='{0}' text-anchor='end'>{name}</text>\
             <rect x='220' y='{y}' width='{width:.0}' height='18' fill='{colour}'/>\
             <text x='{1:.0}' y='{0}'>{decisions:.0}</text>\n",
            y + 14,
            width + 226.0
        );
    }
    svg + "</svg>\n"
}
