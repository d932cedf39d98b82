//! Follows Markdown as it streams, to know when markup is being quoted.

#[derive(Clone, Default)]
pub(super) struct CodeSpans {
    fence: Option<Run>,
    inline: bool,
    run: Option<Run>,
    line_has_text: bool,
}

#[derive(Clone, Copy)]
struct Run {
    mark: char,
    length: usize,
    starts_line: bool,
}

impl CodeSpans {
    pub fn at_line_start(&self) -> bool {
        !self.line_has_text
    }

    /// Whether a letter other than a fence mark, read next, would be code.
    pub fn in_code(&self) -> bool {
        let mut next = self.clone();
        next.end_run();
        next.fence.is_some() || next.inline
    }

    pub fn read(&mut self, letter: char) {
        match &mut self.run {
            Some(run) if run.mark == letter => run.length += 1,
            _ => {
                self.end_run();
                self.run = matches!(letter, '`' | '~').then_some(Run {
                    mark: letter,
                    length: 1,
                    starts_line: !self.line_has_text,
                });
            }
        }
        self.line_has_text = letter != '\n' && (self.line_has_text || !letter.is_whitespace());
        self.inline &= letter != '\n';
    }

    fn end_run(&mut self) {
        let Some(run) = self.run.take() else { return };
        match self.fence {
            Some(fence) if run.mark == fence.mark && run.length >= fence.length => self.fence = None,
            Some(_) => {}
            None if run.length >= 3 && (run.starts_line || run.mark == '`') => self.fence = Some(run),
            None => self.inline ^= run.mark == '`',
        }
    }
}
