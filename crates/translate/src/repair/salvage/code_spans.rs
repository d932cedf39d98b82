//! Follows Markdown as it streams, to know when markup is being quoted.

#[derive(Clone, Default)]
pub(super) struct CodeSpans {
    fence: Option<MarkRun>,
    inline: bool,
    run: Option<MarkRun>,
    line_has_text: bool,
    indent: usize,
    in_block_quote: bool,
    pub previous: Option<char>,
    pub last_visible: Option<char>,
}

#[derive(Clone, Copy)]
struct MarkRun {
    mark: char,
    length: usize,
    starts_line: bool,
}

impl CodeSpans {
    pub fn at_line_start(&self) -> bool {
        !self.line_has_text
    }

    /// Whether a letter other than a fence mark, read next, would be code or a quotation.
    pub fn is_quoting(&self) -> bool {
        let mut next = self.clone();
        next.end_run();
        let is_indented = self.at_line_start() && self.indent >= 4;
        let follows_a_quote = self
            .previous
            .is_some_and(|letter| "\"'“‘«".contains(letter));
        next.fence.is_some() || next.inline || self.in_block_quote || is_indented || follows_a_quote
    }

    pub fn read(&mut self, letter: char) {
        match &mut self.run {
            Some(run) if run.mark == letter => run.length += 1,
            _ => {
                self.end_run();
                self.run = matches!(letter, '`' | '~').then_some(MarkRun {
                    mark: letter,
                    length: 1,
                    starts_line: !self.line_has_text,
                });
            }
        }
        match letter {
            '\n' => (self.indent, self.in_block_quote) = (0, false),
            _ if self.line_has_text => {}
            ' ' => self.indent += 1,
            '\t' => self.indent += 4,
            _ => self.in_block_quote = letter == '>',
        }
        self.previous = Some(letter);
        self.last_visible = self
            .previous
            .filter(|letter| !letter.is_whitespace())
            .or(self.last_visible);
        self.line_has_text = letter != '\n' && (self.line_has_text || !letter.is_whitespace());
        self.inline &= letter != '\n';
    }

    fn end_run(&mut self) {
        let Some(run) = self.run.take() else { return };
        match self.fence {
            Some(fence) if run.mark == fence.mark && run.length >= fence.length => {
                self.fence = None
            }
            Some(_) => {}
            None if run.length >= 3 && (run.starts_line || run.mark == '`') => {
                self.fence = Some(run)
            }
            None => self.inline ^= run.mark == '`',
        }
    }
}
