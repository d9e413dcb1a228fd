//! Times that were taken more than once.

/// The middle and the ends of some times, in seconds.
#[derive(Clone, Copy)]
pub struct Times {
    pub least: f64,
    pub median: f64,
    pub most: f64,
}

impl Times {
    /// Those of `runs` calls of `time`, unless one finds a problem.
    pub fn of(
        runs: u32,
        mut time: impl FnMut() -> Result<f64, String>,
    ) -> Result<Option<Self>, String> {
        let mut all = (0..runs).map(|_| time()).collect::<Result<Vec<_>, _>>()?;
        all.sort_by(f64::total_cmp);
        Ok(all.len().checked_sub(1).map(|last| Self {
            least: all[0],
            median: all[last / 2].midpoint(all[last.div_ceil(2)]),
            most: all[last],
        }))
    }
}
