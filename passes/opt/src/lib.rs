//! The optimisations of callpipe, one to a file.
