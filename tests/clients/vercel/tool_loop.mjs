// The Vercel AI SDK. Usage: node tool_loop.mjs BASE_URL chat|compatible|responses|stored
import { createOpenAI } from "@ai-sdk/openai";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [baseURL, api] = process.argv.slice(2);
const openai = createOpenAI({ baseURL, apiKey: "unused" });
const models = {
  chat: openai.chat("any"),
  compatible: createOpenAICompatible({ name: "descant", baseURL })("any"),
  responses: openai.responses("any"),
  stored: openai.responses("any"),
};

// By default, it sends earlier items back as references to stored ones.
const stateless = { openai: { store: false, include: ["reasoning.encrypted_content"] } };

const result = streamText({
  model: models[api],
  providerOptions: api === "responses" ? stateless : {},
  prompt: "What is the weather in Bogotá, and what time is it in Tokyo?",
  stopWhen: stepCountIs(5),
  tools: {
    get_weather: tool({
      description: "Get the current weather in a city.",
      inputSchema: z.object({ city: z.string() }),
      execute: async ({ city }) => {
        console.log(`get_weather(${city})`);
        return "17 degrees and foggy";
      },
    }),
    get_time: tool({
      description: "Get the time in a time zone.",
      inputSchema: z.object({ zone: z.string() }),
      execute: async ({ zone }) => {
        console.log(`get_time(${zone})`);
        return "half past nine";
      },
    }),
  },
});
for await (const part of result.fullStream) {
  if (part.type === "error" || part.type === "tool-error") throw part.error;
  if (part.type === "text-delta") process.stdout.write(part.text);
}
