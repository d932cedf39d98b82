//! A program on a pseudo-terminal, and the screen that it draws.

use std::io::{Read, Write};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::eventually;

const ROWS: u16 = 200;
const COLUMNS: u16 = 160;

pub struct Terminal {
    child: Box<dyn Child + Send + Sync>,
    keyboard: Arc<Mutex<Box<dyn Write + Send>>>,
    screen: Arc<Mutex<vt100::Parser>>,
    _master: Box<dyn MasterPty + Send>,
}

impl Terminal {
    /// The program gets only the variables that `command` sets.
    pub fn spawn(command: &Command) -> Self {
        let pty = native_pty_system()
            .openpty(PtySize {
                rows: ROWS,
                cols: COLUMNS,
                ..PtySize::default()
            })
            .unwrap();
        let mut builder = CommandBuilder::new(command.get_program());
        builder.args(command.get_args());
        builder.env_clear();
        command
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?)))
            .for_each(|(name, value)| builder.env(name, value));
        builder.cwd(command.get_current_dir().unwrap());
        let child = pty.slave.spawn_command(builder).unwrap();
        let keyboard = Arc::new(Mutex::new(pty.master.take_writer().unwrap()));
        let screen = Arc::new(Mutex::new(vt100::Parser::new(ROWS, COLUMNS, 0)));
        let (mut output, replies, parser) = (
            pty.master.try_clone_reader().unwrap(),
            keyboard.clone(),
            screen.clone(),
        );
        std::thread::spawn(move || {
            let mut buffer = [0; 8192];
            while let Ok(length @ 1..) = output.read(&mut buffer) {
                let mut parser = parser.lock().unwrap();
                parser.process(&buffer[..length]);
                // The TUI asks where the cursor is and what the terminal can do, and waits for the
                // answers.
                let (row, column) = parser.screen().cursor_position();
                for (query, reply) in [
                    (&b"\x1b[6n"[..], format!("\x1b[{};{}R", row + 1, column + 1)),
                    (b"\x1b[c", "\x1b[?62c".to_owned()),
                ] {
                    if buffer[..length]
                        .windows(query.len())
                        .any(|window| window == query)
                    {
                        let _ = replies.lock().unwrap().write_all(reply.as_bytes());
                    }
                }
            }
        });
        Self {
            child,
            keyboard,
            screen,
            _master: pty.master,
        }
    }

    pub fn screen(&self) -> String {
        self.screen.lock().unwrap().screen().contents()
    }

    #[track_caller]
    pub fn see(&self, text: &str) {
        eventually(
            || self.screen().contains(text).then_some(()),
            || format!("{text:?} is not on:\n{}", self.screen()),
        );
    }

    pub fn count(&self, text: &str) -> usize {
        self.screen().matches(text).count()
    }

    /// A prompt that has just come up ignores keys for a moment, so they are pressed until it has
    /// gone.
    pub fn answer(&self, prompt: &str, keys: &str) {
        self.see(prompt);
        self.press_until(keys, || self.count(prompt) == 0);
    }

    pub fn press_until(&self, keys: &str, has_worked: impl Fn() -> bool) {
        let attempt = || {
            self.press(keys);
            (0..100).find(|_| {
                std::thread::sleep(Duration::from_millis(50));
                has_worked()
            })
        };
        eventually(attempt, || self.screen());
    }

    pub fn press(&self, keys: &str) {
        self.keyboard
            .lock()
            .unwrap()
            .write_all(keys.as_bytes())
            .unwrap();
    }

    pub fn submit(&self, text: &str) {
        self.press(text);
        self.see(text.trim_start_matches('!'));
        // Enter right after a burst of keys is taken for a pasted line break.
        std::thread::sleep(Duration::from_millis(400));
        self.press("\r");
    }

    pub fn exit_code(&mut self) -> u32 {
        let screen = self.screen.clone();
        eventually(
            || self.child.try_wait().unwrap(),
            || screen.lock().unwrap().screen().contents(),
        )
        .exit_code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if let (Ok(None), Some(group)) = (
            self.child.try_wait(),
            self.child
                .process_id()
                .and_then(|id| Pid::from_raw(id.cast_signed())),
        ) {
            let _ = kill_process_group(group, Signal::KILL);
            let _ = self.child.wait();
        }
    }
}
