//! A limit on a figure, as SLOs and goodput spell it: `<=500` or `>99%`.

#[derive(Clone, Copy, Debug)]
pub struct Bound {
    pub is_upper: bool,
    /// Whether a value that equals the limit breaks the bound.
    pub is_strict: bool,
    pub limit: f64,
}

impl Bound {
    /// Splits `name<=5` into the name and the bound.
    pub fn parse(text: &str) -> Result<(&str, Self), String> {
        let operator_at = text.find(['<', '>']).ok_or(
            "expected a figure, one of <= >= < >, and a number; in a shell, put quotes around them",
        )?;
        let name = text[..operator_at].trim();
        let is_upper = text[operator_at..].starts_with('<');
        let rest = &text[operator_at + 1..];
        let is_strict = !rest.starts_with('=');
        let limit = parse_limit(name, rest.trim_start_matches('=').trim())?;
        Ok((name, Self { is_upper, is_strict, limit }))
    }

    pub fn holds(&self, value: f64) -> bool {
        if value == self.limit {
            !self.is_strict
        } else if self.is_upper {
            value < self.limit
        } else {
            value > self.limit
        }
    }
}

/// Reads the number in a bound on the figure `name`. Only a share may be given in percent.
fn parse_limit(name: &str, number: &str) -> Result<f64, String> {
    let is_percent = number.ends_with('%');
    let digits = number.strip_suffix('%').unwrap_or(number).trim();
    let mut limit = match digits.parse::<f64>() {
        Ok(limit) if limit.is_finite() => limit,
        _ => return Err(format!("{number:?} is not a number; the unit is in the figure's name")),
    };
    if is_percent {
        limit /= 100.0;
    }

    let is_share = names_share(name);
    if is_share && !(0.0..=1.0).contains(&limit) {
        return Err(format!("{name} is a share from 0 to 1; write 0.99 or 99%"));
    }
    if is_percent && !is_share {
        return Err(format!("{name} is not a share, so its bound takes no %"));
    }
    Ok(limit)
}

/// Whether the figure of this name is a share from 0 to 1. The name may be in any letter case.
pub fn names_share(name: &str) -> bool {
    ["_rate", "_share"].iter().any(|ending| name.to_lowercase().ends_with(ending))
}
