//! What `--stats` writes.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;

use callpipe_core::plan::Finished;
use callpipe_core::{Error, Json, Result};
use serde_json::json;

pub fn of_run(finished: &Finished) -> Json {
    let passes = finished.times.iter().map(|pass| {
        json!({
            "name": pass.name,
            "seconds": pass.time.as_secs_f64(),
            "cached": pass.is_cached,
            "counters": Json::from_iter(pass.counters.iter()),
        })
    });
    let mut all = json!({
        "seconds": finished.elapsed.as_secs_f64(),
        "passes": passes.collect::<Vec<_>>(),
        "exit_code": null,
        "instructions": null,
        "library_instructions": null,
        "text_bytes": null,
    });
    for (key, value) in &finished.statistics {
        all[key] = value.clone();
    }
    all
}

/// Adds a run to the sums in the file at `path`, which all the commands of a build share.
pub fn gather(finished: &Finished, path: &Path) -> Result<()> {
    let update = || -> io::Result<()> {
        let mut options = File::options();
        let mut file = options
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(path)?;
        // The lock is on this very file, so it is written in place and not replaced.
        file.lock()?;
        let mut text = String::new();
        file.read_to_string(&mut text)?;
        let mut sums = match text.as_str() {
            "" => json!({ "runs": 0, "seconds": 0.0, "passes": {} }),
            text => serde_json::from_str(text).unwrap_or_default(),
        };
        if !sums["runs"].is_u64() || !sums["passes"].is_object() {
            return Err(io::Error::other("it holds something else"));
        }
        add(
            &mut sums,
            &json!({ "runs": 1, "seconds": finished.elapsed.as_secs_f64() }),
        );
        for pass in &finished.times {
            let counters = Json::from_iter(pass.counters.iter());
            let own = json!({ "seconds": pass.time.as_secs_f64(), "counters": counters });
            add(&mut sums["passes"][&pass.name], &own);
        }
        let text = format!("{sums:#}\n");
        file.rewind()?;
        file.write_all(text.as_bytes())?;
        file.set_len(text.len() as u64)
    };
    update().map_err(|why| {
        Error::new(format!(
            "cannot add to the statistics in `{}`: {why}",
            path.display()
        ))
    })
}

fn add(sum: &mut Json, more: &Json) {
    match (&*sum, more) {
        (Json::Object(_), Json::Object(more)) => {
            more.iter().for_each(|(key, it)| add(&mut sum[key], it))
        }
        _ if let (Some(a), Some(b)) = (sum.as_u64(), more.as_u64()) => {
            *sum = a.saturating_add(b).into()
        }
        _ if let (Some(a), Some(b)) = (sum.as_f64(), more.as_f64()) => *sum = (a + b).into(),
        _ => *sum = more.clone(),
    }
}
