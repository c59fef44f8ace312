//! Two savings of processor time that change no result. The suites start a process for each test, and could not be
//! afforded without them.

mod compilations;
mod waits;
