/** With `COUNTS=1`, the tests print the figures that docs/verification.md quotes. */
export function print(line: string): void {
  if (process.env.COUNTS) console.log(line);
}
