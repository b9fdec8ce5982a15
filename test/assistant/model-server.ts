import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';

const KINDS = { Answer: 'answer', Summarise: 'summary', List: 'keywords' };

/** A chat-completions server on loopback. Set `replies.answer`, `.summary` or `.keywords` to script it. */
export async function serveModel() {
  const requests = [];
  const replies = {
    answer: (reply) => reply.whole('Twice ', 'a day.'),
    summary: (reply) => reply.whole('They talked about bread.'),
    keywords: (reply) => reply.whole('Starter, rye'),
  };
  const server = createServer(async (request, response) => {
    const body = await json(request).catch(() => undefined);
    if (!body) return;
    const kind = KINDS[body.messages[0].content.split(' ')[0]];
    const seen = { kind, body, authorization: request.headers.authorization, isClosed: false };
    requests.push(seen);
    response.on('close', () => Object.assign(seen, { isClosed: true }));
    const send = (choice) => response.write(`data: ${JSON.stringify({ choices: [choice] })}\n\n`);
    const reply = {
      response,
      part: (content) => send({ delta: { content } }),
      whole(...parts) {
        for (const part of parts) reply.part(part);
        send({ delta: {}, finish_reason: 'stop' });
        response.end('data: [DONE]\n\n');
      },
      refuse(status, retryAfter = '0') {
        response.writeHead(status, { 'retry-after': retryAfter, 'content-type': 'application/json' });
        response.end(JSON.stringify({ error: { message: 'Not now' } }));
      },
    };
    replies[kind](reply, count(kind));
  });
  const count = (kind) => requests.filter((each) => each.kind === kind).length;
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const OPENAI_BASE_URL = `http://127.0.0.1:${server.address().port}/v1`;
  return {
    env: { OPENAI_BASE_URL, OPENAI_API_KEY: 'test-key', OPENAI_MODEL: 'small' },
    requests,
    replies,
    count,
  };
}
