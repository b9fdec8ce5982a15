import { tsc } from './run.mjs';

tsc('-p', 'tsconfig.json');
