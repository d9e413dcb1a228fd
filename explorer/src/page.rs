//! Puts the front end and the payload into one file.
//!
//! The scripts are ordinary modules, which an import map holds as `data:` addresses. So they need no
//! bundler, and the page needs no server.

use base64::prelude::{BASE64_STANDARD, Engine};
use callpipe_core::Json;
use serde_json::json;

const TEMPLATE: &str = include_str!("../page/index.html");
const STYLES: [&str; 3] = [
    include_str!("../page/theme.css"),
    include_str!("../page/frame.css"),
    include_str!("../page/views.css"),
];

macro_rules! modules {
    ($($name:literal)*) => {
        [$((concat!("#", $name), include_str!(concat!("../page/", $name, ".js")))),*]
    };
}

const MODULES: &[(&str, &str)] = &modules![
    "bits" "colour" "data" "dom" "flow" "graph" "inspector" "layers" "lines" "main" "memory"
    "navigation" "passes" "pipeline" "recording" "relocations" "routines" "rows" "selection"
    "shell" "stepper" "stepping" "text" "unpack" "values"
];

/// The whole page.
pub fn assemble(title: &str, payload: &str) -> String {
    let imports = MODULES.iter().map(|&(name, script)| {
        let script = BASE64_STANDARD.encode(script);
        (
            name,
            format!("data:text/javascript;charset=utf-8;base64,{script}"),
        )
    });
    let imports = json!({ "imports": Json::from_iter(imports) }).to_string();
    let (title, styles) = (html_escape::encode_text(title), STYLES.concat());
    // In one sweep, so that a title which looks like a slot is not filled in turn.
    let parts = TEMPLATE.split("@@").map(|part| match part {
        "title" => &*title,
        "styles" => &styles,
        "imports" => &imports,
        "payload" => payload,
        markup => markup,
    });
    parts.collect()
}
