import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';

/** A model on loopback that calls these tools together, and then says what they gave. */
export async function serveModel(calls: [name: string, input: unknown][]) {
  const requests = [];
  const server = createServer(async (request, response) => {
    const { messages } = await json(request);
    requests.push(messages);
    const results = messages.filter(({ role }) => role === 'tool').map(({ content }) => content);
    const tool_calls = calls.map(([name, input], index) => {
      return {
        index,
        id: `call-${index}`,
        type: 'function',
        function: { name, arguments: JSON.stringify(input) },
      };
    });
    const deltas =
      results.length > 0
        ? [{ content: 'Done: ' }, { content: results.join('; ') }]
        : [{ content: 'Let me ' }, { content: 'look. ' }, { tool_calls }];
    const choices = [{ role: 'assistant' }, ...deltas].map((delta) => ({ index: 0, delta }));
    for (const choice of [...choices, { index: 0, delta: {}, finish_reason: 'stop' }]) {
      response.write(`data: ${JSON.stringify({ id: 'reply', choices: [choice] })}\n\n`);
    }
    response.end('data: [DONE]\n\n');
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return { baseURL: `http://127.0.0.1:${server.address().port}/v1`, requests };
}
