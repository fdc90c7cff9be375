//! Settings of the Integration Service that change results and that no export shows.

use chrono::{DateTime, FixedOffset, Local, Offset, TimeZone, Utc};
use serde::Deserialize;

use crate::value::Date;

/// `[service]` in `offcenter.toml`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Service {
    /// Chooses among the `[Service:...]` sections of a parameter file. It may end in `.ND:node`.
    pub name: Option<String>,
    /// That of parameter files and SQL scripts.
    pub code_page: super::TextEncoding,
    pub data_movement_mode: DataMovement,
    pub null_in_comparisons: NullComparison,
    pub null_as_zero_in_aggregates: bool,
    pub line_ending: LineEnding,
    /// An IANA name. The default is the machine's zone.
    pub time_zone: Option<chrono_tz::Tz>,
}

impl Service {
    pub fn local_time(&self) -> Date {
        self.to_local(Utc::now())
    }

    pub fn to_local(&self, time: DateTime<Utc>) -> Date {
        match self.time_zone {
            Some(zone) => time.with_timezone(&zone).naive_local(),
            None => time.with_timezone(&Local).naive_local(),
        }
    }

    /// A local time with its offset. One that a change of the clocks repeats or skips takes the earlier offset.
    pub fn zoned(&self, time: Date) -> DateTime<FixedOffset> {
        let offset = |time: Date| match self.time_zone {
            Some(zone) => zone.offset_from_local_datetime(&time).earliest().map(|offset| offset.fix()),
            None => Local.offset_from_local_datetime(&time).earliest(),
        };
        let offset = offset(time).or_else(|| offset(time - chrono::Days::new(1))).unwrap_or(Utc.fix());
        DateTime::from_naive_utc_and_offset(time - offset, offset)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DataMovement {
    #[default]
    Unicode,
    /// Each byte of a file is held as the character U+0000 to U+00FF, and written back as that byte.
    Ascii,
}

/// Treat Null In Comparison Operators As.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NullComparison {
    #[default]
    Null,
    High,
    Low,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LineEnding {
    #[default]
    Lf,
    Crlf,
    /// Records of a fixed width follow one another.
    #[serde(skip)]
    None,
}
