//! Every quirk: its name, its cure, who needs it, and the refusals that reveal it.
//!
//! A pattern is a list of terms that must all occur in the error, in lower case; `a|b` is either,
//! `!a|b` neither.
//! When several rows match, they are tried in this order, so the gentlest cure comes first.

pub(crate) struct QuirkRow {
    pub quirk: Quirk,
    pub name: &'static str,
    pub cure: &'static str,
    pub evidence: &'static str,
    pub revealed_by: &'static [&'static [&'static str]],
}

macro_rules! quirks {
    ($($quirk:ident $name:literal, $cure:literal, $evidence:literal, [$([$($term:expr),+]),*];)+) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Quirk {
            $(#[doc = $cure] $quirk,)+
        }

        pub(crate) const ROWS: &[QuirkRow] = &[
            $(QuirkRow { quirk: Quirk::$quirk, name: $name, cure: $cure, evidence: $evidence, revealed_by: &[$(&[$($term),+]),*] },)+
        ];
    };
}

const _: () = assert!(
    ROWS.len() <= u64::BITS as usize,
    "a set of quirks is one bit each"
);

const UNWANTED: &str = "unsupported|not support|n't support|unrecognized|unknown|not permitted|not allowed|extra_forbidden|unexpected|additional propert";
pub(crate) const EFFORT: &str = "reasoning_effort|reasoning effort|reasoningeffort|reasoning.effort|invalid reasoning value|think value|output_config.effort|effort level";
const CALL_ID: &str = "tool call id|tool_call_id|tool_call id|call_id|].id|tool_use.id|tool_use_id";
const SCHEMA_FORMAT: &str = "response_format|response format|json_schema|json mode|response mime type|structured output|output_config.format|output_format";
/// Z.ai does not say which parameter it means.
const VAGUE: &str = "[1210]|invalid api parameter";
const BAD_IMAGE: &str = "image|图片";
const OF_ANY_IMAGE: &str =
    "!gif|svg|webp|heic|tiff|bmp|animated|larger|smaller|size|pixel|format|resolution";

const OF_ANY_FILE: &str =
    "!password|encrypted|corrupt|pages|larger|size|mime|media_type|format|version";

quirks! {
    NoStreamOptions "no_stream_options", "Leaves out `stream_options`", "Azure's older API versions",
        [["stream_options|include_usage"]];
    NoParallelFlag "no_parallel_flag", "Leaves out `parallel_tool_calls`", "Azure, OpenAI's o3-mini, LiteLLM",
        [["parallel_tool_calls|parallel tool call"], [VAGUE]];
    NoToolChoice "no_tool_choice", "Leaves out `tool_choice`, and holds the reply to it", "DeepSeek and Kimi while thinking",
        [["tool_choice"]];
    MaxCompletionTokens "max_completion_tokens", "Sends an output cap as `max_completion_tokens`", "OpenAI's reasoning models",
        [["max_tokens", "max_completion_tokens|unsupported|not supported"]];
    NoSampling "no_sampling", "Leaves out `temperature` and `top_p`", "Kimi, OpenAI's reasoning models",
        [["temperature|top_p"]];

    EffortLowToHigh "effort_low_to_high", "Clamps the effort to low, medium or high", "Fireworks, Together, xAI",
        [[EFFORT, "medium"], [EFFORT, "value"]];
    EffortHighOnly "effort_high_only", "Clamps the effort to none or high", "Mistral",
        [[EFFORT, "high"]];
    AdaptiveThinking "adaptive_thinking", "Asks for adaptive thinking and an effort, not a budget", "Claude from 4.6 on",
        [["thinking.type.enabled|budget_tokens", "adaptive"]];
    BudgetThinking "budget_thinking", "Asks for a thinking budget, not an effort or level", "Claude to 4.5, Gemini 2.5",
        [["adaptive|output_config|thinking level|thinking_level|thinkinglevel", "!output_config.format"]];
    ThinkingOff "thinking_off", "Asks for no thinking, for this request", "Claude, in a turn that another model began",
        [["expected `thinking`|must start with a thinking block"]];
    NoResponsesExtras "no_responses_extras", "Asks for no encrypted reasoning and no `reasoning.summary`", "xAI and other Responses endpoints",
        [["include|summary|encrypted", UNWANTED], ["reasoning.summary|reasoning summar"], ["encrypted content is not supported"]];
    SmallOutputCap "small_output_cap", "Keeps the output cap to 8,192", "Older models on the Anthropic wire",
        [["max_tokens", "maximum|range|too large|at most|less than"]];
    NoCacheMarks "no_cache_marks", "Leaves out `cache_control`", "Imitations of the Anthropic wire",
        [["cache_control"]];
    NoEffort "no_effort", "Leaves out the effort", "Models that do not reason; older GLM; LiteLLM",
        [[EFFORT], ["does not support thinking|thinking is not supported|thinking_config"], ["\"reasoning\"|'reasoning'", UNWANTED], [VAGUE]];
    NoThinkingSwitch "no_thinking_switch", "Leaves out any thinking switch", "Fireworks; models that always think",
        [["thinking|chat_template_kwargs", UNWANTED]];

    ReasoningRequired "reasoning_required", "Puts `reasoning_content` on every assistant message, a placeholder if it is lost", "DeepSeek, Kimi",
        [["reasoning_content", "must be passed back|missing|is required"]];
    NoReasoningReplay "no_reasoning_replay", "Sends no earlier reasoning", "Mistral, Cerebras, Groq",
        [["reasoning_content|reasoning_details|reasoning_text|.reasoning|'reasoning'|\"reasoning\"", UNWANTED]];
    SignatureRequired "signature_required", "Marks the first call of a step that has no thought signature", "Gemini 3",
        [["thought_signature|thought signature", "missing"]];
    DropVoidedThinking "drop_voided_thinking", "Has the provider drop thinking that a changed prompt has voided", "Claude Fable 5.1",
        [["bound to a different conversation"]];
    NoSignatures "no_signatures", "Leaves out earlier signatures, for this request", "Gemini and Claude behind a router",
        [["signature", "invalid `signature|invalid signature|corrupt|not valid"], ["invalid_encrypted_content|bound to a different conversation|encrypted content"], ["item with id", "not found"], ["thinking", "cannot be modified"],
         ["extra_content", UNWANTED]];

    AssistantAfterTool "assistant_after_tool", "Puts a short assistant message between a tool result and user text", "Mistral",
        [["role 'user' after role 'tool'"]];
    SystemAsUser "system_as_user", "Sends the system prompt as user text", "Gemma templates",
        [["system role not supported|developer instruction is not enabled"], ["'system'", "does not support"]];
    AlternateRoles "alternate_roles", "Merges neighbouring user messages, and bridges tool results to user text", "Mistral and Gemma templates",
        [["must alternate|should alternate|successive user|consecutive user"]];
    NullContent "null_content", "Sends null, not an empty string, beside calls", "Claude behind relays",
        [["content|text", "must be non-empty|must not be empty|cannot be empty|is blank|is empty|at least 1 character"]];

    NineCharCallIds "nine_char_call_ids", "Hashes call ids to nine letters and digits", "Mistral",
        [["length of 9|length 9"]];
    ShortCallIds "short_call_ids", "Hashes call ids that are over 40 characters or hold punctuation", "OpenAI, Azure, Claude",
        [[CALL_ID, "too long|length|at most|pattern|characters"]];
    NoCallIds "no_call_ids", "On the Gemini wire, sends calls without ids", "Gemini before 3",
        [["\"id\"", "function_call|function_response"]];
    AtMost128Tools "at_most_128_tools", "Declares 128 tools: Codex's own first, then those found by search", "Groq, OpenAI",
        [["tools|functions|maximum number of items", "128"]];
    InlineRefs "inline_refs", "Inlines `$ref` in schemas and moves `type` into `anyOf` branches", "Moonshot",
        [["moonshot flavored json schema"], ["$ref|$defs"]];
    PlainSchemas "plain_schemas", "Keeps only basic keywords in schemas", "Gemini",
        [["function_declarations|functiondeclaration"], ["unknown name|cannot find field", "parameters|tools|const|prefixitems|strict|additionalproperties"],
         ["moonshot flavored json schema"], ["json schema conversion failed"]];
    SchemaInPromptWithTools "schema_in_prompt_with_tools", "States an output schema in the prompt when tools are offered too", "Groq, Gemini; local servers, whose grammar would rule out calls",
        [[SCHEMA_FORMAT, "tool|function"]];
    SchemaInPrompt "schema_in_prompt", "States an output schema in the prompt, and holds the reply to it", "DeepSeek, Z.ai",
        [[SCHEMA_FORMAT], [VAGUE]];

    NoImageUrls "no_image_urls", "Replaces images given by web address with a note", "Ollama",
        [["image urls are not currently supported"]];
    NoImages "no_images", "Replaces images with a note", "Text-only models",
        [["unknown variant", "image_url"], ["messages.content.type|only support text|only supports text|not a multimodal model|not a vlm"],
         ["not support image input|n't support image input|not support images|n't support images|not support vision|not support multimodal|not support multi-modal", OF_ANY_IMAGE],
         ["image input is not supported|image inputs are not supported|images are not supported|vision is not supported|vision is not enabled", OF_ANY_IMAGE],
         ["image_url is only supported|image_url is not supported|no endpoints found that support image|missing data required for image input"],
         ["content must be a string"]];
    NewestImageOnly "newest_image_only", "Replaces all images but the newest with a note, for this request", "One corrupt image, or too many",
        [[BAD_IMAGE]];
    SkipImages "skip_images", "Replaces images with a note, for this request", "One corrupt image",
        [[BAD_IMAGE]];

    NoFiles "no_files", "Replaces files, such as PDFs, with a note", "Most Chat providers",
        [["`file`|'file'|\"file\"|file_data|input_file|pdf|document", UNWANTED, OF_ANY_FILE]];
    NoOptionalFields "no_optional_fields", "Leaves out all hints: cache keys, summaries, members that we do not know. For an agent also `strict`", "Found by trying", [];
    NoOutputCap "no_output_cap", "Sends no output cap unless you or the client set one", "Found by trying", [];
    FilledContent "filled_content", "Puts a few words beside calls that came with no text", "Found by trying", [];
    OneCallPerStep "one_call_per_step", "Sends each earlier call in a message of its own", "Llama 3 and gpt-oss templates",
        [["single tool-call|single tool call|one tool call"]];
    BareSchemas "bare_schemas", "Declares only each argument's type, and describes the tools in the prompt", "Found by trying", [];
    CallsAsText "calls_as_text", "Tells earlier calls and their results as text", "Found by trying", [];
    ThinkingSwitch "thinking_switch", "Turns reasoning on and off with `thinking.type`", "DeepSeek, Kimi, GLM", [];
    AdaptiveThinkingSwitch "adaptive_thinking_switch", "The same, with `adaptive` for on", "MiniMax M3", [];
    EnableThinkingSwitch "enable_thinking_switch", "Turns reasoning on and off with `enable_thinking`", "DashScope", [];
    TemplateThinkingSwitch "template_thinking_switch", "Turns reasoning on and off in `chat_template_kwargs`", "Qwen on vLLM, SGLang and llama.cpp", [];
    NestedEffort "nested_effort", "Sends the effort as `reasoning.effort`", "OpenRouter", [];
    StartsInThink "starts_in_think", "Reads text as reasoning until `</think>`", "Templates that open the tag themselves", [];
    KimiCallIds "kimi_call_ids", "Numbers calls as `functions.NAME:N`", "Kimi K2 away from Moonshot", [];
    ToolStream "tool_stream", "Asks for calls to be streamed", "GLM, Claude", [];
    CacheKeyField "cache_key_field", "Sends Codex's cache key as `prompt_cache_key`", "OpenAI, Kimi Code", [];
    CacheKeySession "cache_key_session", "Sends Codex's cache key as `session_id`", "OpenRouter", [];
    CacheMarks "cache_marks", "Marks the prompt and the last two requests' ends with `cache_control`", "Claude, through OpenRouter too", [];
    VertexBody "vertex_body", "On the Anthropic wire, names the version in the body and the model only in the URL", "Claude on Vertex", [];
    PassThrough "pass_through", "On the Responses wire, carries Codex's own tools and items too. Switched off, any request is translated", "OpenAI, Azure", [];
}
