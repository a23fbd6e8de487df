"""What each family's models write, and which tokens they have: from their templates and manuals,
not from Descant's code. A registered family that has no entry here fails the suite."""

from dataclasses import dataclass, replace

from tests.support.templates import real_template


@dataclass(frozen=True)
class Model:
    templates: str
    """The names of real templates. Tests that need only one take the first."""
    ids: str
    """Hugging Face ids, with `*` after those whose prompt opens the reasoning."""
    call: str
    """A call to the tool NAME with `n` as 7. `§` is its number from 0, and `¶` from 1."""
    results: str
    """What the next prompt holds after two calls to `count` that returned R1 and R2."""
    end: str
    """The token that ends a turn of calls."""
    control: str
    """Its control tokens, the end of a sequence first."""
    added: str = ""
    """Tokens that no engine hides."""
    block: tuple[str, str, str] = ("", "", "")
    """What stands before the calls, between them and after them."""
    answer: str = "%s"
    thought: str = ""
    """A turn's start with the reasoning "Hm.", where the model is asked to think."""
    must_think: bool = False
    """Whether a turn that is replayed differs, unless it has reasoning."""
    unreplayed: str = ""
    """A pattern for what the template writes in a prompt's end or in a replayed turn, not both."""
    nulls: bool = True

    def calls(self, *names):
        before, between, after = self.block
        texts = [
            self.call.replace("NAME", name).replace("§", str(n)).replace("¶", str(n + 1))
            for n, name in enumerate(names)
        ]
        return before + between.join(texts) + after


def source(name):
    if name != "llama4":
        return real_template(name)
    # No package has Llama 4's. It has the turns of Llama 3.1, under other names.
    text = real_template("llama3_1").replace("start_header_id", "header_start")
    return text.replace("end_header_id", "header_end").replace("_id|>", "|>")


JSON_CALL = '{"name": "NAME", "arguments": {"n": 7}}'
THINK = "<think> </think>"
HERMES = Model(
    "qwen2_5 qwen2_5_v2 qwen3 qwen3_v2 qwen3_instruct_2507 qwen3_thinking_2507 qwen3_vl",
    "Qwen/Qwen2.5-7B-Instruct Qwen/Qwen3-4B-Thinking-2507* NousResearch/Hermes-3-Llama-3.1-8B",
    f"<tool_call>\n{JSON_CALL}\n</tool_call>",
    "<tool_response>\nR1\n</tool_response>\n<tool_response>\nR2\n</tool_response>",
    end="<|im_end|>",
    control="<|im_end|> <|im_start|> <|endoftext|>",
    added=f"<tool_call> </tool_call> {THINK} <tool_response> </tool_response>",
    block=("", "\n", ""),
)
MISTRAL = Model(
    "mistral_medium_3_5 mistral_medium_3_5_v2 mistral_large_4 mistral_large_4_v2"
    " mistralai-Ministral-3-14B-Reasoning-2512 unsloth-mistral-Devstral-Small-2507",
    "mistralai/Ministral-3-14B-Reasoning-2512 mistralai/Devstral-Small-2507"
    " mistralai/Mistral-Medium-3.5-128B mistralai/Mistral-Large-3-675B-Instruct-2512",
    '[TOOL_CALLS]NAME[ARGS]{"n": 7}',
    "[TOOL_RESULTS]R1[/TOOL_RESULTS][TOOL_RESULTS]R2[/TOOL_RESULTS]",
    end="</s>",
    control="</s> <s> [INST] [/INST] [TOOL_CALLS] [ARGS] [CALL_ID] [THINK] [/THINK] [TOOL_CONTENT]"
    " [AVAILABLE_TOOLS] [/AVAILABLE_TOOLS] [TOOL_RESULTS] [/TOOL_RESULTS] [SYSTEM_PROMPT]"
    " [/SYSTEM_PROMPT] [MODEL_SETTINGS] [/MODEL_SETTINGS] [IMG]",
    thought="[THINK]Hm.[/THINK]",
)
DEEPSEEK = Model(
    "deepseekv3_v5 deepseekv3_v6 deepseek-ai-DeepSeek-V3.1",
    "deepseek-ai/DeepSeek-V3.1-Terminus deepseek-ai/DeepSeek-V3.2-Exp",
    '<｜tool▁call▁begin｜>NAME<｜tool▁sep｜>{"n": 7}<｜tool▁call▁end｜>',
    "<｜tool▁output▁begin｜>R1<｜tool▁output▁end｜><｜tool▁output▁begin｜>R2<｜tool▁output▁end｜>",
    end="<｜end▁of▁sentence｜>",
    control="<｜end▁of▁sentence｜> <｜begin▁of▁sentence｜>",
    added=f"{THINK} <｜User｜> <｜Assistant｜> <｜tool▁calls▁begin｜> <｜tool▁calls▁end｜>"
    " <｜tool▁call▁begin｜> <｜tool▁call▁end｜> <｜tool▁sep｜> <｜tool▁output▁begin｜>",
    block=("<｜tool▁calls▁begin｜>", "", "<｜tool▁calls▁end｜>"),
)
DSML = replace(
    DEEPSEEK,
    templates="deepseek-ai-DeepSeek-V4 deepseek-ai-DeepSeek-V4-Flash-0731",
    ids="deepseek-ai/DeepSeek-V4-Flash",
    added=f"{DEEPSEEK.added} ｜DSML｜",
    call='<｜DSML｜invoke name="NAME">\n<｜DSML｜parameter name="n" string="false">7'
    "</｜DSML｜parameter>\n</｜DSML｜invoke>",
    results="<｜User｜><tool_result>R1</tool_result>\n\n<tool_result>R2</tool_result>",
    block=("\n\n<｜DSML｜tool_calls>\n", "\n", "\n</｜DSML｜tool_calls>"),
    thought="Hm.</think>",
)
GLM = Model(
    "glm4_7 glm5 glm5_1 glm5_2 glm5_3 glm5_3_flash",
    "zai-org/GLM-4.7-Flash* zai-org/GLM-5.3*",
    "<tool_call>NAME<arg_key>n</arg_key><arg_value>7</arg_value></tool_call>",
    "<tool_response>R1</tool_response><tool_response>R2</tool_response>",
    end="<|observation|>",
    control="<|endoftext|> [gMASK] <sop> <|system|> <|user|> <|assistant|> <|observation|>",
    added=f"{THINK} <tool_call> </tool_call> <tool_response> </tool_response>"
    " <arg_key> </arg_key> <arg_value> </arg_value>",
    thought="Hm.</think>",
)
M3 = "]<]minimax[>["

MODELS = {
    "harmony": Model(
        "gptoss",
        "openai/gpt-oss-20b",
        '<|channel|>commentary to=functions.NAME <|constrain|>json<|message|>{"n": 7}',
        "R1<|end|><|start|>functions.count to=assistant<|channel|>commentary<|message|>R2",
        end="<|call|>",
        control="<|return|> <|start|> <|end|> <|channel|> <|message|> <|constrain|> <|call|>",
        block=("", "<|call|><|start|>assistant", ""),
        answer="<|channel|>final<|message|>%s",
        thought="<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant",
    ),
    "gemma4": Model(
        "gemma4_v10 gemma4 gemma4_v2 gemma4_v5",
        "google/gemma-4-31B-it",
        "<|tool_call>call:NAME{n:7}<tool_call|>",
        'R1<|"|>}<tool_response|><|tool_response>response:count{value:<|"|>R2',
        end="<|tool_response>",
        control='<turn|> <bos> <eos> <|turn> <|tool_call> <tool_call|> <|"|> <|tool> <tool|>'
        " <|tool_response> <tool_response|> <|channel> <channel|> <|think|>",
        thought="<|channel>thought\nHm.\n<channel|>",
        must_think=True,
    ),
    "hermes": HERMES,
    "qwen-xml": replace(
        HERMES,
        templates="qwen3_5_think qwen3_coder qwen3_coder_next qwen3_5_nothink qwen3_6 qwen3_8"
        " qwen3_8_v2 nemotron_3_nano nemotron_3_super nemotron_3_ultra nemotron_3_5_lightning",
        ids="Qwen/Qwen3.5-4B* Qwen/Qwen3.5-2B Qwen/Qwen3-Coder-30B-A3B-Instruct"
        " nvidia/NVIDIA-Nemotron-3-Nano-30B-A3B-BF16*",
        call="<tool_call>\n<function=NAME>\n<parameter=n>\n7\n</parameter>\n</function>\n"
        "</tool_call>",
        thought="Hm.\n</think>\n\n",
    ),
    "smollm2": replace(
        HERMES,
        templates="smollm2",
        ids="HuggingFaceTB/SmolLM2-1.7B-Instruct",
        call=JSON_CALL,
        results="count returned: R1\nThe function count returned: R2",
        added="",
        block=("<tool_call>[", ", ", "]</tool_call>"),
    ),
    "llama3": Model(
        "llama3_1 llama3_2 meta-llama-Llama-3.3-70B-Instruct",
        "meta-llama/Llama-3.3-70B-Instruct meta-llama/Meta-Llama-3.1-8B-Instruct",
        '{"name": "NAME", "parameters": {"n": 7}}',
        '"R1"<|eot_id|><|start_header_id|>ipython<|end_header_id|>\n\n"R2"',
        end="<|eot_id|>",
        control="<|eot_id|> <|begin_of_text|> <|end_of_text|> <|eom_id|> <|start_header_id|>"
        " <|end_header_id|> <|python_tag|>",
        block=("", "; ", ""),
    ),
    "llama4": Model(
        "llama4",
        "meta-llama/Llama-4-Scout-17B-16E-Instruct",
        "NAME(n=7)",
        '"R1"<|eot|><|header_start|>ipython<|header_end|>\n\n"R2"',
        end="<|eot|>",
        control="<|eot|> <|begin_of_text|> <|end_of_text|> <|eom|> <|header_start|> <|header_end|>"
        " <|python_start|> <|python_end|>",
        block=("[", ", ", "]"),
    ),
    "mistral": MISTRAL,
    "mistral-v11": replace(
        MISTRAL,
        templates="Mistral-Small-3.2-24B-Instruct-2506",
        ids="mistralai/Mistral-Small-3.2-24B-Instruct-2506 mistralai/Magistral-Small-2506",
        call='[TOOL_CALLS]NAME[CALL_ID]00000000§[ARGS]{"n": 7}',
        results="000000000[TOOL_CONTENT]R1[/TOOL_RESULTS][TOOL_RESULTS]000000001[TOOL_CONTENT]R2",
        thought="",
    ),
    "mistral-v3": replace(
        MISTRAL,
        templates="mistralai-Mistral-Nemo-Instruct-2407",
        ids="mistralai/Mistral-7B-Instruct-v0.3 mistralai/Mixtral-8x22B-Instruct-v0.1"
        " mistralai/Mistral-Small-3.1-24B-Instruct-2503 mistralai/Ministral-8B-Instruct-2410",
        call=JSON_CALL,
        results='R1, "call_id": "000000000"}[/TOOL_RESULTS][TOOL_RESULTS]{"content": R2',
        block=("[TOOL_CALLS][", ", ", "]"),
        thought="",
        unreplayed=r', "id": "\d{9}"',
    ),
    "deepseek-v3": replace(
        DEEPSEEK,
        templates="deepseekv3_v4 deepseekv3 deepseekv3_v2 deepseekv3_v3 deepseek_r1_distill",
        ids="deepseek-ai/DeepSeek-V3-0324 deepseek-ai/DeepSeek-R1-Distill-Llama-8B*"
        " deepseek-ai/DeepSeek-R1-0528-Qwen3-8B",
        call='<｜tool▁call▁begin｜>function<｜tool▁sep｜>NAME\n```json\n{"n": 7}\n```'
        "<｜tool▁call▁end｜>",
        results="<｜tool▁outputs▁begin｜><｜tool▁output▁begin｜>R1<｜tool▁output▁end｜>\n"
        "<｜tool▁output▁begin｜>R2<｜tool▁output▁end｜><｜tool▁outputs▁end｜>",
        block=("<｜tool▁calls▁begin｜>", "\n", "<｜tool▁calls▁end｜>"),
    ),
    "deepseek-v3.1": DEEPSEEK,
    "deepseek-v3.2": replace(
        DSML,
        templates="deepseek-ai-DeepSeek-V3.2",
        ids="deepseek-ai/DeepSeek-V3.2",
        results="<function_results>\n<result>R1</result>\n<result>R2</result>\n</function_results>",
        block=tuple(part.replace("tool_calls", "function_calls") for part in DSML.block),
    ),
    "deepseek-v4": DSML,
    "deepseek-v4.1": replace(
        DSML,
        templates="deepseekv4_1_flash deepseekv4_1_flash_1017",
        ids="deepseek-ai/DeepSeek-V4.1-Flash",
        call=DSML.call.replace("DSML｜", "DSML｜ "),
        block=tuple(part.replace("tool_calls", " calls") for part in DSML.block),
    ),
    "kimi-k2": Model(
        "Kimi-K2-Instruct Kimi-K2-Thinking moonshotai-Kimi-K2",
        "moonshotai/Kimi-K2-Instruct-0905 moonshotai/Kimi-K2-Thinking moonshotai/Kimi-K2.6*",
        '<|tool_call_begin|>functions.NAME:§<|tool_call_argument_begin|>{"n": 7}<|tool_call_end|>',
        "functions.count:0\nR1<|im_end|><|im_system|>count<|im_middle|>"
        "## Return of functions.count:1\nR2",
        end="<|im_end|>",
        control="<|im_end|> [BOS] [EOS] <|im_user|> <|im_assistant|> <|im_system|> <|im_middle|>",
        added=f"{THINK} <|tool_calls_section_begin|> <|tool_calls_section_end|>"
        " <|tool_call_begin|> <|tool_call_argument_begin|> <|tool_call_end|>",
        block=("<|tool_calls_section_begin|>", "", "<|tool_calls_section_end|>"),
    ),
    "kimi-k3": Model(
        "Kimi-K3",
        "moonshotai/Kimi-K3*",
        '<|open|>call tool="NAME" index="¶"<|sep|><|open|>argument key="n" type="number"<|sep|>7'
        "<|close|>argument<|sep|><|close|>call<|sep|>",
        'R1<|close|>message<|sep|><|end_of_msg|><|open|>message role="tool" tool="count" index="2"'
        "<|sep|>R2",
        end="<|end_of_msg|>",
        control="<|end_of_msg|> [BOS] [EOS] <|open|> <|close|> <|sep|>",
        block=(
            "<|close|>response<|sep|><|open|>tools<|sep|>",
            "",
            "<|close|>tools<|sep|><|close|>message<|sep|>",
        ),
        answer="%s<|close|>response<|sep|><|close|>message<|sep|>",
        thought="Hm.<|close|>think<|sep|><|open|>response<|sep|>",
    ),
    "glm": GLM,
    "glm-4.5": replace(
        GLM,
        templates="glm4moe GLM-4.6",
        ids="zai-org/GLM-4.5-Air zai-org/GLM-4.6",
        call="\n<tool_call>NAME\n<arg_key>n</arg_key>\n<arg_value>7</arg_value>\n</tool_call>",
        results="\n<tool_response>\nR1\n</tool_response>\n<tool_response>\nR2\n</tool_response>",
        thought="\n<think>Hm.</think>",
    ),
    "minimax-m2": Model(
        "MiniMax-M2",
        "MiniMaxAI/MiniMax-M2* MiniMaxAI/MiniMax-M2.5*",
        '<invoke name="NAME">\n<parameter name="n">7</parameter>\n</invoke>',
        "]~b]tool\n<response>R1</response>\n<response>R2</response>[e~[",
        end="[e~[",
        control="[e~[ ]~!b[ ]~b]",
        added=f"{THINK} <minimax:tool_call> </minimax:tool_call>",
        block=("\n<minimax:tool_call>\n", "\n", "\n</minimax:tool_call>"),
        thought="Hm.\n</think>\n\n",
        must_think=True,
    ),
    "minimax-m3": Model(
        "MiniMax-M3",
        "MiniMaxAI/MiniMax-M3",
        f'{M3}<invoke name="NAME">{M3}<n>7{M3}</n>{M3}</invoke>',
        "]~b]tool\n<response>R1</response>\n<response>R2</response>[e~[",
        end="[e~[",
        control="[e~[ ]~!b[ ]~b] ]<]image[>[",
        added=f"{M3} <mm:think> </mm:think> <tool_call> </tool_call>",
        block=(f"{M3}<tool_call>\n", "\n", f"\n{M3}</tool_call>"),
        thought="Hm.</mm:think>",
        nulls=False,
    ),
    "seed-oss": Model(
        "ByteDance-Seed-OSS",
        "ByteDance-Seed/Seed-OSS-36B-Instruct",
        "\n<seed:tool_call>\n<function=NAME>\n<parameter=n>7</parameter>\n</function>\n"
        "</seed:tool_call>",
        "<seed:bos>tool\nR1<seed:eos><seed:bos>tool\nR2<seed:eos>",
        end="<seed:eos>",
        control="<seed:eos> <seed:bos> <seed:pad>",
        added="<seed:think> </seed:think> <seed:tool_call> </seed:tool_call>",
        thought="<seed:think>Hm.</seed:think>",
        must_think=True,
    ),
    "nemotron-v2": Model(
        "NVIDIA-Nemotron-Nano-v2",
        "nvidia/NVIDIA-Nemotron-Nano-9B-v2* nvidia/Llama-3_3-Nemotron-Super-49B-v1_5",
        JSON_CALL,
        "<TOOL_RESPONSE>[R1, R2]</TOOL_RESPONSE>",
        end="<SPECIAL_12>",
        control="<SPECIAL_12> <s> </s> <SPECIAL_10> <SPECIAL_11>",
        block=("<TOOLCALL>[", ", ", "]</TOOLCALL>\n"),
        unreplayed=r"<think></think>$",
    ),
}
