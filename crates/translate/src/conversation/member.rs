//! The members that a [`Request`](super::Request) holds, and what each wire calls them.

use super::Wire;

/// A member of a request that all wires, or most, have in some form.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Member {
    Instructions,
    History,
    /// Of a message.
    Parts,
    Tools,
    ToolSchema,
    ToolStrict,
    ToolChoice,
    ParallelCalls,
    Format,
    Cap,
    Stops,
    Temperature,
    TopP,
    PresencePenalty,
    FrequencyPenalty,
    CacheKey,
    Thinking,
}

/// On Chat, Messages, Gemini and Responses.
type Paths = [&'static [&'static str]; 4];

const TEMPERATURE: Paths = [
    &["temperature"],
    &["temperature"],
    &["generationConfig.temperature"],
    &["temperature"],
];
const TOP_P: Paths = [
    &["top_p"],
    &["top_p"],
    &["generationConfig.topP"],
    &["top_p"],
];
const PRESENCE_PENALTY: Paths = [
    &["presence_penalty"],
    &[],
    &["generationConfig.presencePenalty"],
    &["presence_penalty"],
];
const FREQUENCY_PENALTY: Paths = [
    &["frequency_penalty"],
    &[],
    &["generationConfig.frequencyPenalty"],
    &["frequency_penalty"],
];
/// Each server has its own.
const THINKING_ON_CHAT: &[&str] = &[
    "reasoning_effort",
    "reasoning.effort",
    "reasoning.enabled",
    "reasoning.max_tokens",
    "thinking.type",
    "enable_thinking",
    "chat_template_kwargs.enable_thinking",
];

impl Member {
    /// Every path that it may have on this wire, the usual one first. Dots part the names, and
    /// lists are passed over.
    pub fn paths(self, wire: Wire) -> &'static [&'static str] {
        let [chat, anthropic, gemini, responses]: Paths = match self {
            Self::Instructions => [&[], &["system"], &["systemInstruction"], &["instructions"]],
            Self::History => [&["messages"], &["messages"], &["contents"], &["input"]],
            Self::Parts => [
                &["messages.content"],
                &["messages.content"],
                &["contents.parts"],
                &["input.content"],
            ],
            Self::Tools => [&["tools"]; 4],
            Self::ToolSchema => [
                &["tools.function.parameters"],
                &["tools.input_schema"],
                &["tools.functionDeclarations.parameters"],
                &["tools.parameters"],
            ],
            Self::ToolStrict => [
                &["tools.function.strict"],
                &["tools.strict"],
                &["toolConfig.functionCallingConfig.mode"],
                &["tools.strict"],
            ],
            Self::ToolChoice => [
                &["tool_choice"],
                &["tool_choice"],
                &["toolConfig.functionCallingConfig"],
                &["tool_choice"],
            ],
            Self::ParallelCalls => [
                &["parallel_tool_calls"],
                &["tool_choice.disable_parallel_tool_use"],
                &[],
                &["parallel_tool_calls"],
            ],
            Self::Format => [
                &["response_format"],
                &["output_config.format", "output_format"],
                &[
                    "generationConfig.responseMimeType",
                    "generationConfig.responseJsonSchema",
                    "generationConfig.responseSchema",
                ],
                &["text.format"],
            ],
            Self::Cap => [
                &["max_tokens", "max_completion_tokens"],
                &["max_tokens"],
                &["generationConfig.maxOutputTokens"],
                &["max_output_tokens"],
            ],
            Self::Stops => [
                &["stop"],
                &["stop_sequences"],
                &["generationConfig.stopSequences"],
                &[],
            ],
            Self::Temperature => TEMPERATURE,
            Self::TopP => TOP_P,
            Self::PresencePenalty => PRESENCE_PENALTY,
            Self::FrequencyPenalty => FREQUENCY_PENALTY,
            Self::CacheKey => [
                &["prompt_cache_key", "session_id"],
                &[],
                &[],
                &["prompt_cache_key"],
            ],
            Self::Thinking => [
                THINKING_ON_CHAT,
                &["thinking", "output_config.effort"],
                &["generationConfig.thinkingConfig"],
                &["reasoning.effort"],
            ],
        };
        match wire {
            Wire::Chat => chat,
            Wire::Anthropic => anthropic,
            Wire::Gemini => gemini,
            Wire::Responses => responses,
        }
    }

    /// The usual path, or an empty one if the wire lacks the member.
    pub fn path(self, wire: Wire) -> &'static str {
        self.paths(wire).first().copied().unwrap_or_default()
    }

    pub const SAMPLING: [Self; 4] = [
        Self::Temperature,
        Self::TopP,
        Self::PresencePenalty,
        Self::FrequencyPenalty,
    ];
}
