//! Tokens, cost and cache hits by day and model, as SVG.

use crossdex_session::Time;
use crossdex_store::Totals;
use crossdex_store::report::{self, DAY_MS};
use indexmap::IndexSet;
use maud::{Markup, html};

use crate::format::{cache_hits, short};

/// As many as the style sheet has. More models than that share them.
const COLOURS: usize = 12;
const RIGHT: f64 = 354.0;
const TOP: f64 = 10.0;
const HEIGHT: f64 = 130.0;
const WIDTH_OF_A_DIGIT: f64 = 7.5;

struct Series {
    model: String,
    class: String,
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

/// `by_day` are by day and model, and of the same days in every period, so that a model keeps its colour.
pub(crate) fn charts(by_day: &[Totals], by_model: &[Totals], days: u32) -> Markup {
    let days: Vec<_> = (0..days.into())
        .map(|day: u64| Time(report::since(days).0 + day * DAY_MS).day())
        .collect();
    let drawn: IndexSet<&str> = by_day.iter().map(|row| row.keys[1].as_str()).collect();
    let series: Vec<_> = by_model
        .iter()
        .map(|sums| {
            let model = sums.keys[0].clone();
            let on = |day: &String| {
                report::sum(
                    by_day
                        .iter()
                        .filter(|row| row.keys[0] == *day && row.keys[1] == model),
                )
            };
            let class = drawn
                .get_index_of(&*model)
                .map_or(String::new(), |place| format!("series-{}", place % COLOURS));
            Series {
                by_day: days.iter().map(on).collect(),
                class,
                model,
            }
        })
        .collect();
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
            @for (series, sums) in series.iter().zip(by_model) {
                li class=(series.class) { (series.model) " " small { (report::cost(sums)) } }
            }
        }
    }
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
        let top = if most > 0.0 { ceiling(most) } else { 1.0 };
        let longest_label = (self.label)(top).len().max((self.label)(top / 2.0).len());
        let left = 8.0 + WIDTH_OF_A_DIGIT * longest_label as f64;
        let step = (RIGHT - left) / days.len() as f64;
        let x = |day: usize| left + step * (day as f64 + 0.5);
        let y = |value: f64| TOP + HEIGHT * (1.0 - value / top);
        let at = |number: f64| format!("{number:.1}");
        html! {
            figure {
                figcaption { (self.title) " " small { "on the last " (days.len()) " days, UTC" } }
                svg viewBox="0 0 360 164" role="img" aria-label=(format!("{} by day and model", self.title)) {
                    @for level in [0.0, top / 2.0, top] {
                        line x1=(left) x2=(RIGHT) y1=(at(y(level))) y2=(at(y(level))) {}
                        @if most > 0.0 { text x=(left - 6.0) y=(at(y(level) + 4.0)) text-anchor="end" { ((self.label)(level)) } }
                    }
                    @if most == 0.0 { text x=((left + RIGHT) / 2.0) y=(TOP + HEIGHT / 3.0) text-anchor="middle" { "Nothing known for these days" } }
                    @for (day, anchor) in [(0, "start"), (days.len() / 2, "middle"), (days.len() - 1, "end")] {
                        @let edge = match anchor { "start" => left, "end" => RIGHT, _ => x(day) };
                        text x=(at(edge)) y="158" text-anchor=(anchor) { (days[day].get(5..).unwrap_or_default()) }
                    }
                    @for (colour, one) in series.iter().enumerate() {
                        @let points: Vec<_> = (0..days.len()).filter_map(|day| Some((day, value(one, day)?))).collect();
                        g class=(one.class) {
                            @if self.is_rate {
                                // A day with no requests breaks the line.
                                @for run in points.chunk_by(|(day, _), (next, _)| day + 1 == *next) {
                                    polyline points=(run.iter().map(|(day, rate)| format!("{:.1},{:.1} ", x(*day), y(*rate))).collect::<String>()) {}
                                }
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
