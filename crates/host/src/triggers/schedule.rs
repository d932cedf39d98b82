//! When a schedule fires.

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use crossdex_session::{Error, Result, Schedule, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

const LONGEST_EXPRESSION: usize = 200;
const FIELDS: [&str; 5] = [
    "minute, 0 to 59",
    "hour, 0 to 23",
    "day, 1 to 31",
    "month, 1 to 12 or JAN to DEC",
    "weekday, 0 to 7 or SUN to SAT",
];

/// Names the first of five fields that cannot be read even by itself.
fn wrong_field(parser: &CronParser, fields: &[&str]) -> Option<String> {
    let fields: [&str; 5] = fields.try_into().ok()?;
    let place = (0..FIELDS.len()).find(|place| {
        let mut alone = ["*"; 5];
        alone[*place] = fields[*place];
        parser.parse(&alone.join(" ")).is_err()
    })?;
    Some(format!(
        "`{}` does not fit the {}",
        fields[place], FIELDS[place]
    ))
}

/// A schedule that has been read.
pub(super) struct Timetable {
    cron: Cron,
    zone: TimeZone,
}

impl Timetable {
    /// Reads a schedule, or says what is wrong with it.
    pub fn of(schedule: &Schedule) -> Result<Self> {
        let Schedule {
            cron_expr,
            timezone,
        } = schedule;
        let wrong = |reason: &dyn std::fmt::Display| {
            Error::Invalid(format!(
                "`{cron_expr:.100}` is no schedule ({reason}); give the minute, hour, day, month and weekday, as in \"0 3 * * *\""
            ))
        };
        let fields: Vec<_> = cron_expr.split_whitespace().collect();
        if cron_expr.len() > LONGEST_EXPRESSION {
            return Err(wrong(&"it is too long"));
        }
        if fields.len() != 5 && !cron_expr.trim().starts_with('@') {
            return Err(wrong(&format!("it has {} fields", fields.len())));
        }
        let parser = CronParser::builder()
            .seconds(Seconds::Disallowed)
            .year(Year::Disallowed)
            .fixed_time_rule(FixedTimeRule::NoWildcard)
            .build();
        let cron = parser
            .parse(&fields.join(" "))
            .map_err(|error| wrong(&wrong_field(&parser, &fields).unwrap_or(error.to_string())))?;
        let zone = TimeZone::get(timezone.trim()).ok();
        let zone = zone.filter(|zone| zone.iana_name().is_some()).ok_or_else(|| {
            Error::Invalid(format!(
                "there is no time zone `{timezone:.100}`; give an IANA name, as in Europe/Berlin or UTC"
            ))
        })?;
        Ok(Self { cron, zone })
    }

    /// The same schedule as it is stored and shown.
    pub fn tidied(&self, schedule: &Schedule) -> Schedule {
        Schedule {
            cron_expr: Vec::from_iter(schedule.cron_expr.split_whitespace()).join(" "),
            timezone: self.zone.iana_name().unwrap_or_default().to_owned(),
        }
    }

    fn in_its_zone(&self, time: Time) -> Option<ZonedDateTime> {
        let moment = Timestamp::from_second(time.seconds().try_into().ok()?).ok()?;
        Some(ZonedDateTime::new(moment, self.zone.clone()))
    }

    /// Its first firing after this time.
    pub fn after(&self, time: Time) -> Result<Time> {
        let next = self
            .in_its_zone(time)
            .and_then(|time| self.cron.find_next_occurrence(&time, false).ok());
        let seconds = next.and_then(|next| u64::try_from(next.timestamp().as_second()).ok());
        let next = seconds
            .map(|seconds| Time(seconds * 1000))
            .filter(|next| *next > time);
        next.ok_or_else(|| Error::Invalid("that schedule never fires".to_owned()))
    }

    /// Its firings from this one on.
    pub fn from(&self, first: Time) -> impl Iterator<Item = Time> {
        std::iter::successors(Some(first), |last| self.after(*last).ok())
    }

    /// A time as the clocks of its zone show it.
    pub fn on_the_clock(&self, time: Time) -> String {
        let shown = self.in_its_zone(time);
        shown.map_or(time.to_string(), |time| {
            time.strftime("%a %Y-%m-%d %H:%M %Z").to_string()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn firings(cron_expr: &str, timezone: &str, after: &str) -> Result<Vec<String>> {
        let timetable = Timetable::of(&Schedule {
            cron_expr: cron_expr.to_owned(),
            timezone: timezone.to_owned(),
        })?;
        let first = timetable.after(humantime::parse_rfc3339(after).unwrap().into())?;
        Ok(timetable
            .from(first)
            .take(3)
            .map(|time| timetable.on_the_clock(time)[9..].to_owned())
            .collect())
    }

    #[test]
    fn a_time_of_day_fires_once_when_the_clocks_change() {
        let in_berlin = |cron, after| firings(cron, " europe/berlin ", after).unwrap();
        assert_eq!(
            in_berlin(" 30  2 * * * ", "2027-03-27T00:00:00Z"),
            ["03-27 02:30 CET", "03-28 03:00 CEST", "03-29 02:30 CEST"]
        );
        assert_eq!(
            in_berlin("30 2 * * *", "2027-10-30T00:00:00Z"),
            ["10-30 02:30 CEST", "10-31 02:30 CEST", "11-01 02:30 CET"]
        );
        assert_eq!(
            in_berlin("0 * * * *", "2027-10-30T23:30:00Z"),
            ["10-31 02:00 CEST", "10-31 02:00 CET", "10-31 03:00 CET"]
        );
        // A host that starts in the repeated hour does not fire again.
        assert_eq!(
            in_berlin("30 2 * * *", "2027-10-31T01:10:00Z")[0],
            "11-01 02:30 CET"
        );
        assert_eq!(
            in_berlin("0 9 * jan Mon", "2027-01-01T00:00:00.5Z")[0],
            "01-04 09:00 CET"
        );
    }

    #[test]
    fn a_wrong_schedule_is_refused_by_its_fault() {
        for (cron, zone, named) in [
            ("0 0 3 * * *", "UTC", "6 fields"),
            ("61 * * * *", "UTC", "`61` does not fit the minute"),
            ("0 3 * * monday", "UTC", "`monday` does not fit the weekday"),
            ("*/0 * * * *", "UTC", "no schedule"),
            ("@reboot", "UTC", "no schedule"),
            ("0 0 30 2 *", "UTC", "never fires"),
            ("0 3 * * *", "Mars/Olympus", "no time zone"),
            ("0 3 * * *", "../../etc/passwd", "no time zone"),
        ] {
            let refusal = firings(cron, zone, "2027-01-01T00:00:00Z")
                .unwrap_err()
                .to_string();
            assert!(refusal.contains(named), "{cron}: {refusal}");
        }
    }
}
