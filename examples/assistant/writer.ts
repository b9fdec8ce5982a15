// Who writes answers, summaries and keywords: a model if one is set up, or else the notes' own sentences.
import type { Context } from 'holdfast';
import type { OpenAI } from 'openai';
import { describe, type Passage } from './passages.js';
import { topSentences, topWords } from './words.js';

export interface Question {
  readonly question: string;
  readonly passages: readonly Passage[];
  /** What the assistant remembers of earlier exchanges. */
  readonly background: string;
}

export interface Writer {
  /** Tells the user which mode this is. */
  readonly mode: string;
  /** Hands the answer to `show` as it arrives, and returns what is worth remembering of it. */
  answer(ctx: Context, question: Question, show: (text: string) => void): Promise<string>;
  summarise(ctx: Context, text: string): Promise<string>;
  keywords(ctx: Context, text: string): Promise<string[]>;
}

const SETTINGS = ['OPENAI_BASE_URL', 'OPENAI_API_KEY', 'OPENAI_MODEL'];
const LONGEST_PROMPT = 24_000;

export async function chooseWriter(env: NodeJS.ProcessEnv): Promise<Writer> {
  const { OPENAI_BASE_URL: baseURL, OPENAI_API_KEY: apiKey, OPENAI_MODEL: model } = env;
  if (baseURL && apiKey && model) {
    const { OpenAI } = await import('openai');
    // holdfast does the retrying, so that a pause or a cancel reaches every wait. The console does the printing.
    return modelWriter(new OpenAI({ baseURL, apiKey, maxRetries: 0, logLevel: 'off' }), model);
  }
  return {
    mode: `passages from your notes (for a model, set ${SETTINGS.filter((name) => !env[name]).join(', ')})`,
    async answer(_ctx, { passages }, show) {
      const best = passages.slice(0, 3);
      const quoted = best.map((passage) => `${describe(passage)}\n${passage.text.replace(/^(?=.)/gm, '  ')}`);
      show(quoted.join('\n\n') || 'Nothing in your notes matches that.');
      return best.map(({ text }) => text).join('\n\n');
    },
    summarise: async (_ctx, text) => topSentences(text, 3),
    keywords: async (_ctx, text) => topWords(text, 4),
  };
}

function modelWriter(client: OpenAI, model: string): Writer {
  async function complete(ctx: Context, instruction: string, text: string, show?: (text: string) => void) {
    const messages = [
      { role: 'system' as const, content: instruction },
      { role: 'user' as const, content: text.slice(0, LONGEST_PROMPT) },
    ];
    const stream = await client.chat.completions.create(
      { model, messages, stream: true },
      { signal: ctx.signal },
    );
    let [reply, isWhole] = ['', false];
    for await (const { choices } of stream) {
      await ctx.checkpoint();
      const piece = choices?.[0]?.delta?.content ?? '';
      reply += piece;
      if (piece) show?.(piece);
      isWhole ||= Boolean(choices?.[0]?.finish_reason);
    }
    // The client ends a stream that was cut short without an error.
    if (!isWhole) throw new Error("The model's reply broke off.");
    return reply;
  }

  return {
    mode: `the model ${model}`,
    async answer(ctx, { question, passages, background }, show) {
      const notes = passages.map((passage) => `${describe(passage)}\n${passage.text}`).join('\n\n');
      const instruction = `Answer from these passages of the user's notes, and name the files that you use. If they do not hold the answer, say so.\n\n${notes}\n\n${background}`;
      const reply = await complete(ctx, instruction, question, show);
      if (passages.length > 0)
        show(`\n\nPassages given: ${passages.map(({ path, line }) => `${path}:${line}`).join(', ')}`);
      return reply;
    },
    summarise: (ctx, text) => complete(ctx, 'Summarise this in at most three sentences.', text),
    async keywords(ctx, text) {
      const reply = await complete(
        ctx,
        'List up to four keywords of this, with commas between them and nothing else.',
        text,
      );
      return (reply.toLowerCase().match(/[^,\s][^,\n]{0,60}/g) ?? []).slice(0, 4).map((word) => word.trim());
    },
  };
}
