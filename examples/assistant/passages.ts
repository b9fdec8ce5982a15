// Cuts a note into passages that make sense by themselves.

export interface Passage {
  readonly path: string;
  readonly line: number;
  /** The headings above it, outermost first. */
  readonly heading: string;
  readonly text: string;
}

/** A passage ends at the first paragraph or list item after ENOUGH characters, and never passes MOST. */
const ENOUGH = 200;
const MOST = 900;
/** The longest start of a line that fits, ending at a sentence's end if it can, or else at a word's. */
const PIECE = new RegExp(`.{0,${MOST}}$|.{1,${MOST - 2}}[.!?。]\\s|.{1,${MOST - 1}}\\s|.{${MOST}}`, 'gsu');

export function splitNote(path: string, note: string): Passage[] {
  const passages: Passage[] = [];
  const headings: string[] = [];
  let [text, line, isCode] = ['', 0, false];
  const add = (body: string) =>
    passages.push({ path, line, heading: headings.filter(Boolean).join(' > '), text: body });
  const end = () => {
    if (text.trim()) add(text.trimEnd());
    text = '';
  };
  // A heading with nothing under it is still something that the note says.
  const keepBareHeading = (last = headings.at(-1)) => {
    if (last && !passages.at(-1)?.heading.endsWith(last)) add(last);
  };

  const rows = note.split('\n').map((row) => row.trimEnd());
  for (const [index, row] of rows.entries()) {
    const [, marks, title] = (!isCode && /^(#{1,6})\s+(\S.{0,200})$/.exec(row)) || [];
    if (/^\s*(```|~~~)/.test(row)) isCode = !isCode;
    else if (marks && title) {
      end();
      if (marks.length <= headings.length) keepBareHeading();
      headings.length = marks.length - 1;
      headings.push(title.trim());
      line = index + 1;
    } else {
      const isBreak = !isCode && /^(\s*$|[-*+|] |\d+\. )/.test(row) && !text.trimEnd().endsWith(':');
      if (isBreak && text.length >= ENOUGH) end();
      // The padding that lines up a table is only noise once its rows are apart.
      const tidy = !isCode && row.startsWith('|') ? row.replace(/([ -])\1{2,}/g, '$1') : row;
      for (const piece of tidy.length > MOST ? (tidy.match(PIECE) ?? []) : [tidy]) {
        if (text.length + piece.length > MOST) end();
        if (!text && piece.trim()) line = index + 1;
        if (text || piece.trim()) text += `${piece}\n`;
      }
    }
  }
  end();
  keepBareHeading();
  return passages;
}

export function describe({ path, line, heading }: Passage): string {
  return `${path}:${line}${heading && ` (${heading})`}`;
}

/** What it is likely to be about: its file, its headings, and the first words of each paragraph, item and row. */
export function subjectOf({ path, heading, text }: Passage): string {
  const openings = text.match(/(?<=^|\n\n|\n(?=[-*+|] ))(?:[-*+|] )?(?:[^\s|]+ ?){1,3}/g) ?? [];
  return [path.replace(/\.\w+$/, ''), heading, ...openings].join(' ');
}
