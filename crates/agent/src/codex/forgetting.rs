//! Taking turns out of Codex's memory. This goes by Codex's own list of turns, which may have one
//! that a kill kept us from noting.

use crossdex_session::{Result, Turn, TurnStatus};

use super::Codex;
use super::frames::CodexTurn;
use super::memory::CodexMemory;
use super::outgoing::ThreadRequest;
use crate::peer::refusal;

pub(super) async fn forget_all_after(codex: &Codex, kept: &[Turn]) -> Result<()> {
    let memory = codex.state().listener.memory.clone();
    // Codex lists nothing for a thread that has had no turn, and refuses to.
    if memory.turns.is_empty() {
        return Ok(());
    }
    let listed: Vec<CodexTurn> = codex.all_pages(ThreadRequest::page_of_turns).await?;
    let unwanted = &listed[count_staying(&listed, kept, &memory)..];
    let Some(first) = unwanted.first() else {
        return Ok(());
    };
    let before_turn_id = first.id.clone();
    let reply = codex.ask(ThreadRequest::Revert { before_turn_id }).await?;
    reply.map(drop).map_err(refusal)
}

fn count_staying(listed: &[CodexTurn], kept: &[Turn], memory: &CodexMemory) -> usize {
    let run_of = |turn: &CodexTurn| memory.run_of(turn.id.as_deref()?);
    let is_kept = |turn: &CodexTurn| kept.iter().any(|kept| run_of(turn) == Some(&kept.id));
    let known_to_stay = listed.iter().rposition(is_kept).map_or(0, |last| last + 1);

    // A turn that we never noted stays if it may be that of a run which stays.
    let mut unnoted_prompts = Vec::new();
    for turn in kept.iter().rev() {
        let is_noted = memory.turns.iter().any(|(_, run)| *run == turn.id);
        if is_noted || turn.status == TurnStatus::Running {
            break;
        }
        unnoted_prompts.extend(turn.items.first().map(|item| item.content.text()));
    }
    let may_stay = |turn: &&CodexTurn| {
        run_of(turn).is_none()
            && turn
                .prompt()
                .is_some_and(|prompt| unnoted_prompts.contains(&prompt))
    };
    known_to_stay + listed[known_to_stay..].iter().take_while(may_stay).count()
}
