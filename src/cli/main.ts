#!/usr/bin/env node
import { runCommandLine } from './program.js';

const streams = [process.stdout, process.stderr];
// A reader that has gone, such as `head`, is no failure.
for (const stream of streams) stream.on('error', () => {});

const exitCode = await runCommandLine(process.argv.slice(2));
await Promise.all(streams.map((stream) => new Promise((flushed) => stream.write('', flushed))));
// A request to an app that is frozen must not delay the end.
process.exit(exitCode);
