// Streams a forced call through the Vercel AI SDK, and prints what the tool was run with.
import { createOpenAI } from "@ai-sdk/openai";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { streamText, tool } from "ai";
import { z } from "zod";

const [baseURL, provider] = process.argv.slice(2);
const openai = createOpenAI({ baseURL, apiKey: "unused" });
const models = {
  chat: openai.chat("any"),
  responses: openai.responses("any"),
  compatible: createOpenAICompatible({ name: "descant", baseURL })("any"),
};

const ran = [];
const result = streamText({
  model: models[provider],
  prompt: "What is the weather in Paris?",
  temperature: 0,
  maxRetries: 0,
  toolChoice: { type: "tool", toolName: "get_weather" },
  tools: {
    get_weather: tool({
      description: "Get the current weather in a city",
      inputSchema: z.object({ city: z.string() }),
      execute: async (input) => ran.push(input),
    }),
  },
});
for await (const part of result.fullStream) {
  if (part.type === "error" || part.type === "tool-error") throw part.error;
}
console.log(JSON.stringify({ ran, finish: await result.finishReason }));
