// One streamed chat completion.

import { callModel } from "./calls.js";

/** Calls `onDelta` with each piece. Gives the usage, if the engine tells it, and the tokens left of a quota. */
export async function complete(api, request, { key, signal, onDelta }) {
  const body = JSON.stringify({ ...request, stream: true, stream_options: { include_usage: true } });
  const { response, status } = await callModel(api, "chat", { body, key, signal });
  if (status !== 200) throw new Error(`${status}: ${messageOf(await response.text())}`);
  const ending = { left: response.headers.get("x-ratelimit-remaining-tokens") };
  for await (const data of events(response.body)) {
    if (data === "[DONE]") return ending;
    const event = JSON.parse(data);
    if (event.error) throw new Error(messageOf(data));
    ending.usage = event.usage ?? ending.usage;
    ending.reason = event.choices?.[0]?.finish_reason ?? ending.reason;
    onDelta(event.choices?.[0]?.delta ?? {});
  }
  if (!ending.reason) throw new Error("the reply broke off");
  return ending;
}

async function* events(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data:")) yield line.slice("data:".length).trim();
  }
}

function messageOf(text) {
  try {
    const { error } = JSON.parse(text);
    return String(error.message ?? error);
  } catch {
    return text.slice(0, 500);
  }
}
