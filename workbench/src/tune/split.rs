//! Which runs guide a search, and which are kept to judge it.

use callpipe_core::{Diagnostic, Origin, Result};

use crate::{Program, Suite};

const HOLD_OUT_EVERY: usize = 3;

/// The programs that a search sees, and those that it does not.
pub struct Split {
    pub(super) training: Vec<Program>,
    pub(super) held_out: Vec<Program>,
}

impl Split {
    /// For a pipeline that is to suit other programs too: every third is held out.
    pub fn of_suite(suite: &Suite) -> Result<Self> {
        if suite.programs.len() < HOLD_OUT_EVERY {
            let message =
                format!("tuning needs at least {HOLD_OUT_EVERY} programs, to hold some out");
            let help = "to tune for one of them, pass `--program NAME`";
            return Err(Diagnostic::error(Origin::NONE, message).help(help).into());
        }
        let (mut training, mut held_out) = (Vec::new(), Vec::new());
        for (number, program) in (1..).zip(&suite.programs) {
            match number % HOLD_OUT_EVERY {
                0 => held_out.push(program.clone()),
                _ => training.push(program.clone()),
            }
        }
        Ok(Self { training, held_out })
    }

    /// For one program. If it has an input to train on, its usual input is held out.
    pub fn of_program(program: &Program) -> Self {
        let (training, held_out) = match program.in_training() {
            Some(training) => (vec![training], vec![program.clone()]),
            None => (vec![program.clone()], Vec::new()),
        };
        Self { training, held_out }
    }
}
