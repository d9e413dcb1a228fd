//! The callpipe engine: passes, artifacts, pipelines, plans and diagnostics.
