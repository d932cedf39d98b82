//! Tokens, cost and cache hits by day and model, as SVG.

use crossdex_session::Time;
use crossdex_store::Totals;
use crossdex_store::report::{self, DAY_MS};
use indexmap::IndexMap;
use maud::{Markup, html};

use crate::format::{cache_hits, short};

/// As many as the style sheet has. The last stands for all other models if there are more.
const COLOURS: usize = 6;
const LEFT: f64 = 46.0;
const WIDTH: f64 = 308.0;
const TOP: f64 = 10.0;
const HEIGHT: f64 = 130.0;

struct Series {
    model: String,
    by_day: Vec<Totals>,
}

struct Chart {
    title: &'static str,
    value: fn(&Totals) -> Option<f64>,
    label: fn(f64) -> String,
    /// Rates do not add up, so they are lines and not stacked bars.
    is_rate: bool,
}

fn tokens(totals: &Totals) -> f64 {
    totals.tokens.input_tokens as f64 + totals.tokens.output_tokens as f64
}

/// `totals` are by day, then model.
pub(crate) fn charts(totals: &[Totals], days: u32) -> Markup {
    let days: Vec<_> = (0..days.into())
        .map(|day: u64| Time(report::since(days).0 + day * DAY_MS).day())
        .collect();
    let series = series(totals, &days);
    let money = |cost: f64| format!("${}", (cost * 1e6).round() / 1e6);
    let charts = [
        Chart {
            title: "Tokens",
            value: |totals| Some(tokens(totals)),
            label: short,
            is_rate: false,
        },
        Chart {
            title: "Cost",
            value: |totals| totals.cost,
            label: money,
            is_rate: false,
        },
        Chart {
            title: "Cache hits",
            value: |totals| cache_hits(totals.tokens),
            label: |rate| format!("{rate:.0}%"),
            is_rate: true,
        },
    ];
    html! {
        div.charts { @for chart in charts { (chart.draw(&series, &days)) } }
        ul.legend {
            @for (colour, series) in series.iter().enumerate() {
                li class=(format!("series-{colour}")) { (series.model) " " small { (report::cost(&report::sum(&series.by_day))) } }
            }
        }
    }
}

fn series(totals: &[Totals], days: &[String]) -> Vec<Series> {
    let mut models: IndexMap<&str, Vec<Totals>> = IndexMap::new();
    for row in totals.iter().filter(|row| tokens(row) > 0.0) {
        if let Some(day) = days.iter().position(|day| *day == row.keys[0]) {
            models
                .entry(&row.keys[1])
                .or_insert_with(|| vec![Totals::default(); days.len()])[day]
                .add(row);
        }
    }
    models.sort_by_cached_key(|_, by_day| std::cmp::Reverse(tokens(&report::sum(by_day)) as u64));
    let mut series: Vec<_> = models
        .into_iter()
        .map(|(model, by_day)| Series {
            model: model.to_owned(),
            by_day,
        })
        .collect();
    if series.len() > COLOURS {
        let rest = series.split_off(COLOURS - 1);
        let by_day = (0..days.len())
            .map(|day| report::sum(rest.iter().map(|series| &series.by_day[day])))
            .collect();
        series.push(Series {
            model: format!("{} other models", rest.len()),
            by_day,
        });
    }
    series
}

/// The next round number whose half is round too.
fn ceiling(most: f64) -> f64 {
    let unit = 10f64.powf(most.log10().floor());
    [1.0, 2.0, 3.0, 4.0, 6.0, 8.0]
        .into_iter()
        .find(|step| step * unit >= most)
        .unwrap_or(10.0)
        * unit
}

impl Chart {
    fn draw(&self, series: &[Series], days: &[String]) -> Markup {
        let value = |series: &Series, day: usize| (self.value)(&series.by_day[day]);
        let below = |count: usize, day| {
            series[..count]
                .iter()
                .filter_map(|series| value(series, day))
                .sum::<f64>()
        };
        let most = if self.is_rate {
            100.0
        } else {
            (0..days.len())
                .map(|day| below(series.len(), day))
                .fold(0.0, f64::max)
        };
        let (top, step) = (
            if most > 0.0 { ceiling(most) } else { 1.0 },
            WIDTH / days.len() as f64,
        );
        let (x, y) = (
            |day: usize| LEFT + step * (day as f64 + 0.5),
            |value: f64| TOP + HEIGHT * (1.0 - value / top),
        );
        let at = |number: f64| format!("{number:.1}");
        html! {
            figure {
                figcaption { (self.title) " " small { "by day, UTC" } }
                svg viewBox="0 0 360 164" role="img" aria-label=(format!("{} by day and model", self.title)) {
                    @for level in [0.0, top / 2.0, top] {
                        line x1=(LEFT) x2=(LEFT + WIDTH) y1=(at(y(level))) y2=(at(y(level))) {}
                        @if most > 0.0 { text x=(LEFT - 6.0) y=(at(y(level) + 4.0)) text-anchor="end" { ((self.label)(level)) } }
                    }
                    @if most == 0.0 { text x=(LEFT + WIDTH / 2.0) y=(TOP + HEIGHT / 3.0) text-anchor="middle" { "Nothing known for these days" } }
                    @for (day, anchor) in [(0, "start"), (days.len() / 2, "middle"), (days.len() - 1, "end")] {
                        @let edge = match anchor { "start" => LEFT, "end" => LEFT + WIDTH, _ => x(day) };
                        text x=(at(edge)) y="158" text-anchor=(anchor) { (days[day].get(5..).unwrap_or_default()) }
                    }
                    @for (colour, one) in series.iter().enumerate() {
                        @let points: Vec<_> = (0..days.len()).filter_map(|day| Some((day, value(one, day)?))).collect();
                        g class=(format!("series-{colour}")) {
                            @if self.is_rate {
                                polyline points=(points.iter().map(|(day, rate)| format!("{:.1},{:.1} ", x(*day), y(*rate))).collect::<String>()) {}
                            }
                            @for (day, amount) in points {
                                @let title = html! { title { (one.model) ", " (days[day]) ": " ((self.label)(amount)) } };
                                @if self.is_rate {
                                    circle cx=(at(x(day))) cy=(at(y(amount))) r=(at(step.min(12.0) / 4.0)) { (title) }
                                } @else if amount > 0.0 {
                                    rect x=(at(x(day) - step * 0.35)) width=(at(step * 0.7)) y=(at(y(below(colour + 1, day)))) height=(at(HEIGHT * amount / top)) { (title) }
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}
