//! The options of a pass: one Rust struct gives their parser, their defaults and their manual.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::pipeline::Setting;
use crate::{Diagnostic, Error, Json, Result};

/// What the options of a pass must derive. Give the struct `#[serde(rename_all = "kebab-case")]`;
/// the doc comment of each field becomes its description.
pub trait Options:
    Default + Serialize + DeserializeOwned + JsonSchema + Send + Sync + 'static
{
}

impl<T> Options for T where
    T: Default + Serialize + DeserializeOwned + JsonSchema + Send + Sync + 'static
{
}

/// The options of a pass that has none.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct NoOptions {}

/// One option, as the manual shows it.
#[derive(Debug)]
pub struct OptionInfo {
    /// The name in pipeline files.
    pub name: String,
    /// The field's doc comment.
    pub description: String,
    /// The default, or null for an option that is unset by default.
    pub default: Json,
    /// The accepted words, if the option is a choice.
    pub choices: Vec<String>,
}

pub(crate) fn describe<O: Options>() -> Vec<OptionInfo> {
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    let schema = settings
        .into_generator()
        .into_root_schema_for::<O>()
        .to_value();
    let defaults = serde_json::to_value(O::default()).expect("options are plain data");
    let properties = schema["properties"].as_object().into_iter().flatten();
    properties
        .map(|(name, property)| OptionInfo {
            name: name.clone(),
            description: property["description"]
                .as_str()
                .unwrap_or("")
                .replace('\n', " "),
            default: defaults[name].clone(),
            choices: choices(property),
        })
        .collect()
}

fn choices(schema: &Json) -> Vec<String> {
    let list = |key: &str| schema[key].as_array().into_iter().flatten();
    let words = list("enum")
        .chain([&schema["const"]])
        .filter_map(Json::as_str)
        .map(String::from);
    words
        .chain(list("oneOf").chain(list("anyOf")).flat_map(choices))
        .collect()
}

/// The defaults of `O` with `settings` applied in order. Each setting is checked as it is added,
/// so that an error points at the one at fault.
pub(crate) fn resolve<O: Options>(pass: &str, settings: &[Setting]) -> Result<O> {
    let mut options = O::default();
    if settings.is_empty() {
        return Ok(options);
    }
    let Ok(Json::Object(mut values)) = serde_json::to_value(&options) else {
        return Err(Error::new(format!(
            "the options of `{pass}` are not a struct"
        )));
    };
    for Setting {
        key,
        value,
        appends,
        origin,
    } in settings
    {
        let Some(slot) = values.get_mut(key) else {
            let error =
                Diagnostic::error(*origin, format!("the pass `{pass}` has no option `{key}`"))
                    .help(format!("`callpipe passes {pass}` lists its options"));
            return Err(error.suggest(key, values.keys().map(String::as_str)).into());
        };
        match slot {
            Json::Array(list) if *appends => list.push(value.clone()),
            _ => *slot = value.clone(),
        }
        options = O::deserialize(&values)
            .map_err(|why| Error::at(*origin, format!("bad value for `{pass}.{key}`: {why}")))?;
    }
    Ok(options)
}
