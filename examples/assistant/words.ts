// The little that the assistant knows about language without a model.

const COMMON = new Set(
  `a about after all also am an and any are as at be because been before but by can could d did do does doing each every for from get
  had has have he her here him his how i if in into is it its just know ll m many me mean much my need no not note notes of on
  only or our please re s say she should show so some t tell than that the their them then there these they this those to up
  us ve was we were what when where which who why will with would you your`.split(/\s+/),
);
const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}ー]{1,500}/gu;
const segmenter = new Intl.Segmenter(undefined, { granularity: 'word' });

/** Puts spaces between the words of scripts that have none, because SQLite splits only at those. */
export function spaced(text: string): string {
  const space = (run: string) => ` ${Array.from(segmenter.segment(run), (word) => word.segment).join(' ')} `;
  return text.replace(UNSPACED, space).normalize('NFKC');
}

export function wordsOf(text: string): string[] {
  return (
    spaced(text)
      .toLowerCase()
      .match(/[\p{L}\p{N}][\p{L}\p{N}\p{M}]*/gu) ?? []
  );
}

export function tellingWordsOf(text: string): string[] {
  return wordsOf(text).filter((word) => !COMMON.has(word));
}

/** The most frequent telling words, most frequent first. */
export function topWords(text: string, count: number): string[] {
  const uses = new Map<string, number>();
  for (const word of tellingWordsOf(text)) uses.set(word, (uses.get(word) ?? 0) + 1);
  const ranked = [...uses].filter(([word]) => /\p{L}/u.test(word)).sort((a, b) => b[1] - a[1]);
  return ranked.slice(0, count).map(([word]) => word);
}

/** The sentences that have most of the text's top words, in their own order. */
export function topSentences(text: string, count: number): string {
  const top = new Set(topWords(text, 10));
  const sentences = [
    ...new Set(text.split(/(?<=[.!?。])\s+|\n\n/).map((each) => each.replace(/\s+/g, ' ').trim())),
  ];
  const score = (sentence: string) => new Set(wordsOf(sentence).filter((word) => top.has(word))).size;
  const best = sentences.toSorted((a, b) => score(b) - score(a)).slice(0, count);
  return sentences
    .filter((sentence) => best.includes(sentence))
    .join(' ')
    .trim();
}
