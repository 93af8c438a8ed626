//! Reading one manifest's `metadata.selvedge` table.

use std::collections::BTreeMap;

use glob::Pattern;
use serde_json::{Map, Value};

use super::values::{typed, Values, OF_OVERRIDE, OF_RUN, OF_SEARCH};

const ARGUMENTS: &str = "cargo-test-args";
const PROFILES: &str = "profiles";
const OVERRIDES: &str = "overrides";
const TEST: &str = "test";
/// Of two names that are alike, by Jaro's measure.
const LEAST_LIKENESS: f64 = 0.7;

#[derive(Default)]
pub(super) struct Table {
    pub cargo_test_args: Option<Vec<String>>,
    pub defaults: Profile,
    pub profiles: BTreeMap<String, Profile>,
}

#[derive(Default)]
pub(super) struct Profile {
    pub values: Values,
    /// Each for the tests whose names match.
    pub overrides: Vec<(Pattern, Values)>,
}

/// Such as "; did you mean `seed`?", or else all the `names`.
pub(super) fn suggestion(wrong: &str, names: &[&str]) -> String {
    let likeness = |name: &&&str| strsim::jaro(&wrong.to_lowercase().replace('_', "-"), name);
    match names.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(name) if likeness(&name) >= LEAST_LIKENESS => format!("; did you mean `{name}`?"),
        Some(_) => format!("; there are only {}", names.join(", ")),
        None => String::new(),
    }
}

fn entries<'a>(value: &'a Value, path: &str) -> Result<&'a Map<String, Value>, String> {
    value.as_object().ok_or_else(|| format!("{path} is {value}: expected a table"))
}

/// Reads the `keys`, and leaves the `others` to the caller.
fn values(
    table: &Map<String, Value>,
    path: &str,
    keys: &[&str],
    others: &[&str],
) -> Result<Values, String> {
    let mut values = Values::default();
    for (key, value) in table.iter().filter(|(key, _)| !others.contains(&key.as_str())) {
        let advice = match key.as_str() {
            key if keys.contains(&key) => {
                values.set(key, value).map_err(|why| format!("{path}.{key} is {value}: {why}"))?;
                continue;
            }
            key if OF_OVERRIDE.contains(&key) => format!(
                "; it goes in an entry of `{OVERRIDES}`, beside the `{TEST}` that it is for"
            ),
            key if OF_RUN.contains(&key) => {
                "; it holds for a whole run, so it cannot be in an override".to_owned()
            }
            key => suggestion(key, &[keys, others].concat()),
        };
        return Err(format!("{path} has the unknown key `{key}`{advice}"));
    }
    Ok(values)
}

fn an_override(entry: &Value, path: &str) -> Result<(Pattern, Values), String> {
    let table = entries(entry, path)?;
    let values = values(table, path, &[&OF_SEARCH[..], &OF_OVERRIDE].concat(), &[TEST])?;
    let test = table.get(TEST).and_then(Value::as_str);
    let test = test.ok_or_else(|| {
        format!("{path} needs `{TEST}`, a string such as \"pool::shuts_down\" or \"pool::*\"")
    })?;
    Ok((
        Pattern::new(test.trim())
            .map_err(|error| format!("{path}.{TEST} is {test:?}: {}", error.msg))?,
        values,
    ))
}

fn profile(table: &Map<String, Value>, path: &str, others: &[&str]) -> Result<Profile, String> {
    let values = values(table, path, &[&OF_SEARCH[..], &OF_RUN].concat(), others)?;
    let path = format!("{path}.{OVERRIDES}");
    let list = table.get(OVERRIDES).map(|list| {
        list.as_array().ok_or_else(|| format!("{path} must be a list of tables; write [[{path}]]"))
    });
    let overrides = list.transpose()?.into_iter().flatten().enumerate();
    let overrides = overrides.map(|(index, entry)| an_override(entry, &format!("{path}[{index}]")));
    Ok(Profile { values, overrides: overrides.collect::<Result<_, _>>()? })
}

impl Table {
    /// `owner` is "package" or "workspace".
    pub fn read(metadata: &Value, owner: &str) -> Result<Self, String> {
        let Some(table) = metadata.get("selvedge") else { return Ok(Self::default()) };
        let path = format!("{owner}.metadata.selvedge");
        let table = entries(table, &path)?;
        let defaults = profile(table, &path, &[ARGUMENTS, PROFILES, OVERRIDES])?;
        let arguments = |value| {
            typed(value, "it must be a list of strings")
                .map_err(|why| format!("{path}.{ARGUMENTS} is {value}: {why}"))
        };
        let cargo_test_args = table.get(ARGUMENTS).map(arguments).transpose()?;
        let (path, mut profiles) = (format!("{path}.{PROFILES}"), BTreeMap::new());
        for (name, own) in
            table.get(PROFILES).map(|all| entries(all, &path)).transpose()?.into_iter().flatten()
        {
            let path = format!("{path}.{name}");
            profiles.insert(name.clone(), profile(entries(own, &path)?, &path, &[OVERRIDES])?);
        }
        Ok(Self { cargo_test_args, defaults, profiles })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_mistake_is_named_with_its_remedy() {
        for (table, words) in [
            (json!({ "time_limit": 5 }), "unknown key `time_limit`; did you mean `time-limit`?"),
            (json!({ "profile": {} }), "did you mean `profiles`?"),
            (
                json!({ "profiles": { "ci": { "budgte": 1 } } }),
                "profiles.ci has the unknown key `budgte`; did you mean `budget`?",
            ),
            (json!({ "xyz": 1 }), "there are only time-limit, schedules,"),
            (json!({ "max-delay": 5 }), "max-delay is 5: expected a time with its unit"),
            (json!({ "schedules": 0 }), "above zero"),
            (json!({ "multi-thread": "yes" }), "expected true or false"),
            (json!({ "allow": ["all"] }), "any of unfinished"),
            (json!({ "skip": "slow" }), "goes in an entry of `overrides`"),
            (
                json!({ "overrides": { "test": "a" } }),
                "write [[package.metadata.selvedge.overrides]]",
            ),
            (json!({ "overrides": [{ "skip": "slow" }] }), "overrides[0] needs `test`"),
            (json!({ "overrides": [{ "test": "a", "skip": true }] }), "expected the reason"),
            (json!({ "overrides": [{ "test": "a", "budget": 1 }] }), "cannot be in an override"),
            (json!({ "overrides": [{ "test": "a[" }] }), "test is \"a[\""),
        ] {
            let error = Table::read(&json!({ "selvedge": table }), "package").err().unwrap();
            assert!(error.contains(words), "{error}");
        }
    }

    #[test]
    fn every_key_has_a_value() {
        let values = [json!("1s"), json!(1), json!(true), json!([])];
        for key in [&OF_SEARCH[..], &OF_RUN, &OF_OVERRIDE].concat() {
            assert!(values.iter().any(|value| Values::default().set(key, value).is_ok()), "{key}");
        }
    }
}
