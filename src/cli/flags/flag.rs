//! One flag: how clap shows it, and how it sets and spells its field.

use std::ffi::OsStr;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, ValueParser};
use clap::{Arg, ArgAction};

use super::options::Options;
use super::spelling::{NamedChoice, Spell, choice};
use crate::base::error::{Error, Result};
use crate::base::text::suggestion;

type Parser<T> = fn(&str) -> Result<T>;
type FieldOf<T> = fn(&mut Options) -> &mut T;
/// It gets all the values that the flag was given, of which a switch has none.
type Setter = Box<dyn Fn(&mut Options, &[&OsStr]) -> Result<()>>;
/// It gives an entry for each time that the flag would be written, with the value if there is one.
type Speller = Box<dyn Fn(&mut Options) -> Vec<Option<String>>>;

pub struct Flag {
    arg: Arg,
    set: Setter,
    spell: Speller,
    /// The value may hold a key or a prompt, so no message and no folder's name may hold it.
    pub is_secret: bool,
    /// A config file may give the value as a table.
    pub takes_json: bool,
    /// The command that a report shows leaves out what has no bearing on the results.
    is_shown_in_reports: bool,
}

impl Flag {
    /// A flag without a value, which sets its field to true.
    pub fn switch(name: &'static str, field: FieldOf<bool>) -> Self {
        Self::setting_to(true, name, field)
    }

    /// A flag without a value, which sets its field to false.
    pub fn switch_off(name: &'static str, field: FieldOf<bool>) -> Self {
        Self::setting_to(false, name, field)
    }

    fn setting_to(value: bool, name: &'static str, field: FieldOf<bool>) -> Self {
        Self::new(
            Arg::new(name).long(name).action(ArgAction::SetTrue),
            Box::new(move |options, _| {
                *field(options) = value;
                Ok(())
            }),
            Box::new(move |options| if *field(options) == value { vec![None] } else { Vec::new() }),
        )
    }

    /// A flag whose field has a default, which the help shows.
    pub fn value<T: Spell + 'static>(
        name: &'static str,
        value_name: &'static str,
        parse: Parser<T>,
        field: FieldOf<T>,
    ) -> Self {
        let default = field(&mut Options::default()).spell();
        Self::new(
            with_value(name, value_name).default_value(default),
            Box::new(move |options, values| {
                *field(options) = parse(text(values[0])?)?;
                Ok(())
            }),
            Box::new(move |options| vec![Some(field(options).spell())]),
        )
    }

    pub fn optional<T: Spell + 'static>(
        name: &'static str,
        value_name: &'static str,
        parse: Parser<T>,
        field: FieldOf<Option<T>>,
    ) -> Self {
        Self::new(
            with_value(name, value_name),
            Box::new(move |options, values| {
                *field(options) = Some(parse(text(values[0])?)?);
                Ok(())
            }),
            Box::new(move |options| spell_each(field(options).as_slice())),
        )
    }

    /// A path need not be Unicode, so it is not parsed as text.
    pub fn path(
        name: &'static str,
        value_name: &'static str,
        field: FieldOf<Option<PathBuf>>,
    ) -> Self {
        Self::new(
            with_value(name, value_name).value_parser(ValueParser::path_buf()),
            Box::new(move |options, values| {
                *field(options) = Some(path(values[0])?);
                Ok(())
            }),
            Box::new(move |options| spell_each(field(options).as_slice())),
        )
    }

    /// A flag that can be repeated.
    pub fn list<T: Spell + 'static>(
        name: &'static str,
        value_name: &'static str,
        parse: Parser<T>,
        field: FieldOf<Vec<T>>,
    ) -> Self {
        Self::new(
            with_value(name, value_name).action(ArgAction::Append),
            Box::new(move |options, values| {
                let parsed = values.iter().map(|value| parse(text(value)?));
                *field(options) = parsed.collect::<Result<_>>()?;
                Ok(())
            }),
            Box::new(move |options| spell_each(field(options))),
        )
    }

    pub fn choice<T: NamedChoice>(
        name: &'static str,
        value_name: &'static str,
        field: FieldOf<T>,
    ) -> Self {
        Self::value(name, value_name, choice, field).with_choices::<T>()
    }

    pub fn optional_choice<T: NamedChoice>(
        name: &'static str,
        value_name: &'static str,
        field: FieldOf<Option<T>>,
    ) -> Self {
        Self::optional(name, value_name, choice, field).with_choices::<T>()
    }

    pub fn choices<T: NamedChoice>(
        name: &'static str,
        value_name: &'static str,
        field: FieldOf<Vec<T>>,
    ) -> Self {
        Self::list(name, value_name, choice, field).with_choices::<T>().comma_separated()
    }

    /// A flag that does not stand for one field as it is.
    pub fn custom(
        name: &'static str,
        value_name: &'static str,
        set: fn(&mut Options, &[&OsStr]) -> Result<()>,
        spell: fn(&mut Options) -> Vec<Option<String>>,
    ) -> Self {
        Self::new(with_value(name, value_name), Box::new(set), Box::new(spell))
    }

    fn new(arg: Arg, set: Setter, spell: Speller) -> Self {
        Self { arg, set, spell, is_secret: false, takes_json: false, is_shown_in_reports: true }
    }

    fn with_choices<T: NamedChoice>(self) -> Self {
        let choices = PossibleValuesParser::new(T::VARIANTS.iter().map(T::possible_value));
        self.with(|arg| arg.value_parser(choices).ignore_case(true))
    }

    /// Changes how clap reads or shows the flag.
    pub fn with(mut self, change: impl FnOnce(Arg) -> Arg) -> Self {
        self.arg = change(self.arg);
        self
    }

    pub fn short(self, letter: char) -> Self {
        self.with(|arg| arg.short(letter))
    }

    pub fn help(self, text: impl Into<String>) -> Self {
        self.with(|arg| arg.help(text.into()))
    }

    pub fn heading(self, heading: &'static str) -> Self {
        self.with(|arg| arg.help_heading(heading))
    }

    pub fn comma_separated(self) -> Self {
        self.with(|arg| arg.value_delimiter(','))
    }

    pub fn may_be_negative(self) -> Self {
        self.with(|arg| arg.allow_negative_numbers(true))
    }

    pub fn secret(self) -> Self {
        Self { is_secret: true, ..self }
    }

    pub fn json(self) -> Self {
        Self { takes_json: true, ..self }
    }

    pub fn not_in_reports(self) -> Self {
        Self { is_shown_in_reports: false, ..self }
    }

    /// The long name, without its dashes.
    pub fn name(&self) -> &str {
        self.arg.get_id().as_str()
    }

    pub fn arg(&self) -> &Arg {
        &self.arg
    }

    /// Replaces whatever the field held. An error says what was expected, and names no flag.
    pub fn set(&self, options: &mut Options, values: &[&OsStr]) -> Result<()> {
        (self.set)(options, values)
    }

    /// Sets the values as if each had followed the flag on the command line.
    pub fn set_texts(&self, options: &mut Options, texts: &[impl AsRef<str>]) -> Result<()> {
        let mut values: Vec<&OsStr> = Vec::new();
        for text in texts {
            match self.arg.get_value_delimiter() {
                Some(delimiter) => values.extend(text.as_ref().split(delimiter).map(OsStr::new)),
                None => values.push(OsStr::new(text.as_ref())),
            }
        }
        self.set(options, &values)
    }

    /// The arguments that would give the field its value. There are none if that is the default.
    pub(super) fn arguments(&self, options: &mut Options) -> Vec<String> {
        let uses = (self.spell)(options);
        if !self.is_shown_in_reports || uses == (self.spell)(&mut Options::default()) {
            return Vec::new();
        }
        let long = format!("--{}", self.name());
        let mut arguments = Vec::new();
        for value in uses {
            match (value, self.arg.get_short()) {
                (None, _) => arguments.push(long.clone()),
                // Standing alone, such a value would be taken for a flag.
                (Some(value), _) if value.starts_with('-') => {
                    arguments.push(format!("{long}={value}"))
                }
                (Some(value), Some(short)) => arguments.extend([format!("-{short}"), value]),
                (Some(value), None) => arguments.extend([long.clone(), value]),
            }
        }
        arguments
    }
}

fn with_value(name: &'static str, value_name: &'static str) -> Arg {
    Arg::new(name).long(name).value_name(value_name).action(ArgAction::Set)
}

pub fn text(value: &OsStr) -> Result<&str> {
    value.to_str().ok_or_else(|| Error::usage("expected text in UTF-8"))
}

pub fn path(value: &OsStr) -> Result<PathBuf> {
    if value.is_empty() { Err(Error::usage("expected a value")) } else { Ok(value.into()) }
}

pub fn spell_each(values: &[impl Spell]) -> Vec<Option<String>> {
    values.iter().map(|value| Some(value.spell())).collect()
}

/// Finds a flag by its long or short name, in any of the ways that people write those.
pub fn find_flag<'a>(flags: &'a [Flag], name: &str) -> Option<&'a Flag> {
    let name = name.trim().trim_start_matches('-');
    let long = name.to_lowercase().replace('_', "-");
    let is_short = |flag: &Flag| flag.arg.get_short().is_some_and(|short| name.chars().eq([short]));
    flags.iter().find(|flag| flag.name() == long || is_short(flag))
}

pub fn no_such_flag(flags: &[Flag], name: &str) -> Error {
    let known: Vec<&str> = flags.iter().map(Flag::name).collect();
    let suggestion = suggestion(&name.replace('_', "-"), &known);
    Error::usage(format!("there is no flag `{name}`; {suggestion}"))
}
