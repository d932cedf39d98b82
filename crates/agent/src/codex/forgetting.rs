//! Taking turns out of Codex's memory. This goes by Codex's own list of turns, which may have one
//! that a kill kept us from noting.

use crossdex_session::{Result, Turn, TurnStatus, rpc};
use serde_json::json;

use super::Codex;
use super::frames::CodexTurn;
use super::memory::CodexMemory;
use super::outgoing::ThreadRequest;
use crate::peer::refusal;

const NO_SUCH_METHOD: &str = "unknown variant";

pub(super) async fn forget_all_after(codex: &Codex, kept: &[Turn]) -> Result<()> {
    let mut memory = codex.state().listener.memory.clone();
    // Codex lists nothing for a thread that has had no turn, and refuses to.
    if memory.turns.is_empty() {
        return Ok(());
    }
    let listed: Vec<CodexTurn> = codex.all_pages(ThreadRequest::page_of_turns).await?;
    let ids: Vec<_> = listed
        .iter()
        .filter_map(|turn| turn.id.as_deref())
        .collect();
    memory.note_ghosts(&ids);
    let unwanted = &listed[count_staying(&listed, kept, &memory)..];
    let Some(first) = unwanted.first() else {
        return Ok(());
    };
    let before_turn_id = first.id.clone();
    match codex.ask(ThreadRequest::Revert { before_turn_id }).await? {
        Ok(_) => Ok(()),
        Err(error)
            if error.message.contains(NO_SUCH_METHOD) || error.message.contains("paginated") =>
        {
            roll_back(codex, unwanted, memory.ghosts, error).await
        }
        Err(error) => Err(refusal(error)),
    }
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

/// Codex 0.142 cannot revert, and counts the user's messages.
async fn roll_back(
    codex: &Codex,
    unwanted: &[CodexTurn],
    ghosts: Vec<String>,
    revert_error: rpc::Error,
) -> Result<()> {
    let is_remembered = |turn: &&CodexTurn| !ghosts.iter().any(|id| turn.id.as_ref() == Some(id));
    let remembered = unwanted.iter().filter(is_remembered);
    let num_turns = remembered.map(CodexTurn::count_user_messages).sum();
    if num_turns == 0 {
        return Ok(());
    }
    let noted = {
        let memory = &mut codex.state().listener.memory;
        memory.ghosts = ghosts;
        memory.rolling_back = unwanted.iter().filter_map(|turn| turn.id.clone()).collect();
        json!(memory)
    };
    codex.log.update(|tip| tip.set_agent_state(noted)).await?;
    match codex.ask(ThreadRequest::Rollback { num_turns }).await? {
        Ok(_) => Ok(()),
        Err(error) if error.message.contains(NO_SUCH_METHOD) => Err(refusal(revert_error)),
        Err(error) => Err(refusal(error)),
    }
}
