// Reads the JSON that cases.py made. A column is a list of numbers, or its distinct words and an index for each row.
const data = JSON.parse(document.getElementById("data").textContent);
const toneOrder = Object.keys(data.tones);
const collator = new Intl.Collator("en", { numeric: true });

const wordsOf = (key) => data.columns[key]?.words ?? [];
const isText = (key) => Boolean(data.columns[key]?.words);
function value(key, row) {
  const column = data.columns[key];
  return (column?.words ? column.words[column.at[row]] : column?.[row]) ?? null;
}
const titleOf = (row) => [...new Set([value("name", row), value("label", row)])].join(": ");
const keyOf = (row) => ["case_id", "arch", "kernel"].map((key) => value(key, row)).join("/");

// Return a test of rows. Each distinct word of the column is tried once, so that a row only looks its answer up.
function where(key, test) {
  const passes = wordsOf(key).map((word) => word !== null && (Array.isArray(word) ? word.some(test) : test(word)));
  const at = data.columns[key]?.at;
  return at ? (row) => passes[at[row]] : () => false;
}

// Return a number to sort each row by, or null. Words are ranked once, and not compared for every pair of rows.
function ranks(key) {
  const { words, at } = data.columns[key];
  if (!words) return data.columns[key];
  const byTone = ([a], [b]) => toneOrder.indexOf(a) - toneOrder.indexOf(b);
  const sorted = words.filter(Boolean).sort(key === "verdict" || key === "change" ? byTone : collator.compare);
  const rank = new Map(sorted.map((word, place) => [word, place]));
  return at.map((index) => rank.get(words[index]) ?? null);
}

