//! The C front end of callpipe: preprocess, lex, parse, check and lower.
