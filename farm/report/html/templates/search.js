// Turns what the reader typed into a test of rows. docs/report.md states these rules.
const SHAPE_WORDS = new Set(data.shapeWords.map((word) => word.toLowerCase()));
const STATE_WORDS = new Set(toneOrder.map((word) => word.replace("_", " ")));
const SYNONYMS = new Map([
  ["failure", "failed"], ["failures", "failed"], ["failing", "failed"], ["regressions", "regression"],
  ["mismatches", "mismatch"], ["timeouts", "timeout"], ["errors", "error"], ["not_run", "not run"],
]);
const NAMES = ["name", "label", "suite", "arch", "kernel", "device"];
const SENTENCES = ["reason", "cause", "problem", "mark", "verdict", "change"];

const tidy = (text) => text.toLowerCase().trim().replace(/\s+/g, " ");
const anyOf = (tests) => (row) => tests.some((test) => test(row));
const within = (keys, pattern) => anyOf(keys.map((key) => where(key, (word) => pattern.test(word))));
const literal = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");

function termTest(typed) {
  const term = SYNONYMS.get(typed) ?? typed;
  const named = within(["name", "suite", "kernel"], new RegExp(`^${literal(typed)}$`, "i"));
  // `f16` is not part of bf16, `TT` not part of a kernel's name, and `slow` not the start of slower.
  if (SHAPE_WORDS.has(term)) return anyOf([named, within(["label"], new RegExp(`(^|[ =])${term}( |$)`, "i"))]);
  if (STATE_WORDS.has(term)) return anyOf([named, within(["verdict", "change"], new RegExp(`^${term.replace(" ", ".")}$`))]);
  const byId = term.length >= 6 ? where("case_id", (id) => id.startsWith(term)) : () => false;
  // A size is a whole number: 32 is in 32x64x8, but not in 320 or f32.
  if (/^\d[\dx]*$/.test(term)) return anyOf([byId, within(["name", "label"], new RegExp(`(^|[^a-z\\d]|\\dx)${term}${term.endsWith("x") ? "" : "(?!\\d)"}`, "i"))]);
  const [start, end] = [/^[a-z\d]/.test(term) ? "(^|[^a-z\\d])" : "", /=.*\d$/.test(term) ? "(?![\\d.])" : ""];
  return anyOf([byId, within([...NAMES, ...SENTENCES], new RegExp(start + literal(term) + end, "i"))]);
}

function searchTest(typed) {
  const query = tidy(typed);
  if (STATE_WORDS.has(query)) return termTest(query);
  // A whole title means that case, and not also those that add something to its label.
  const cut = query.lastIndexOf(": ");
  if (cut > 0) {
    const isName = where("name", (name) => name.toLowerCase() === query.slice(0, cut));
    const isLabel = where("label", (label) => label.toLowerCase() === query.slice(cut + 2));
    const isTitle = (row) => isName(row) && isLabel(row);
    if (data.columns.name?.at.some((_, row) => isTitle(row))) return isTitle;
  }
  const terms = query.split(" ").map((term) => term.replace(/^[[("']+|[\])"',:;]+$/g, "")).filter(Boolean);
  const tests = terms.map(termTest);
  const hasEveryTerm = (row) => tests.every((test) => test(row));
  const asPhrase = new RegExp(`(^|[^a-z\\d])${literal(query)}(?!\\d)`, "i");
  return terms.length > 1 ? anyOf([hasEveryTerm, within(SENTENCES, asPhrase)]) : hasEveryTerm;
}

