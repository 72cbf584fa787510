//! What one server's readings add up to.

use crate::records::{Scrape, ScrapeSeries};
use crate::server::Readings;

#[derive(Default)]
pub struct SeriesTotals {
    /// How much each counter rose. It is empty if the counters are jumbled.
    pub increase: Readings,
    /// Each gauge's highest reading.
    pub peak: Readings,
    /// Whether the counters fell more often than a restart explains.
    pub is_jumbled: bool,
}

impl SeriesTotals {
    /// `readings_of` picks a scrape's readings: those of the whole page, or of one rank.
    pub fn of(series: &ScrapeSeries, readings_of: impl Fn(&Scrape) -> Option<&Readings>) -> Self {
        let mut totals = Self::default();
        let mut latest = Readings::new();
        let mut process = None;
        let mut unexplained_falls = 0;
        for (index, scrape) in series.scrapes.iter().enumerate() {
            let Some(readings) = readings_of(scrape) else { continue };
            // Counters start over with their process.
            if std::mem::replace(&mut process, scrape.process_start) != scrape.process_start {
                latest.clear();
            }
            let has_fallen = totals.add_readings(readings, &mut latest, index == 0);
            unexplained_falls += usize::from(has_fallen);
        }
        // On a page that does not name its process, one fall is taken for a restart.
        let restarts = usize::from(process.is_none());
        if unexplained_falls > restarts {
            totals.is_jumbled = true;
            totals.increase.clear();
        }
        totals
    }

    /// Returns whether any counter is lower than it was.
    fn add_readings(&mut self, readings: &Readings, latest: &mut Readings, is_first: bool) -> bool {
        let mut has_fallen = false;
        for (&metric, &value) in readings {
            if !metric.is_counter() {
                let peak = self.peak.entry(metric).or_default();
                *peak = value.max(*peak);
                continue;
            }
            // A counter appears with its first count.
            let previous = latest.insert(metric, value).unwrap_or(0.0);
            if !is_first {
                has_fallen |= value < previous;
                *self.increase.entry(metric).or_default() +=
                    if value < previous { value } else { value - previous };
            }
        }
        has_fallen
    }

    /// Adds another server's totals to these.
    pub fn add(&mut self, other: Self) {
        for (metric, increase) in other.increase {
            *self.increase.entry(metric).or_default() += increase;
        }
        for (metric, value) in other.peak {
            let peak = self.peak.entry(metric).or_default();
            *peak = value.max(*peak);
        }
        self.is_jumbled |= other.is_jumbled;
        if self.is_jumbled {
            self.increase.clear();
        }
    }
}
