// Draws one row of the table of cases, and its details. Times and speeds are worded as on the rest of the page.
const digits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 }).format;
const tenths = new Intl.NumberFormat("en", { minimumFractionDigits: 1, maximumFractionDigits: 1 }).format;
const count = (number) => number.toLocaleString("en");
const figure = (number) => (number >= 100 ? count(Math.round(number)) : digits(number));
const time = (s) => (s >= 1 ? `${figure(s)} s` : s >= 1e-3 ? `${figure(s * 1e3)} ms` : `${figure(s * 1e6)} us`);
const speed = (tflops) =>
  tflops >= 0.9995 ? `${tenths(tflops)} TFLOP/s` : tflops >= 0.9995e-3 ? `${digits(tflops * 1e3)} GFLOP/s` : `${digits(tflops * 1e6)} MFLOP/s`;
const share = (part) => `${tenths(100 * part)}%`;
const percent = (ratio) => (ratio >= 1 ? "+" : "") + share(ratio - 1);
const chip = (word, tone) => element("span", { className: `chip ${tone}` }, word.replace("_", " "));
const stateChip = (words) => chip(words[0], data.tones[words.at(-1)]);

function ratioCell(ratio, row) {
  const interval = value("interval", row)?.map(percent).join(" to ");
  return element("span", {}, element("b", {}, percent(ratio)), " ", element("small", {}, interval ? `(${interval})` : ""));
}

function titleCell(_, row) {
  const marks = (value("mark", row) ?? []).flatMap((mark) => [" ", chip(mark, "quiet")]);
  return element("span", {}, element("span", { className: "title" }, titleOf(row)), ...marks);
}

const COLUMNS = [
  { key: "name", title: "case", show: titleCell },
  { key: "verdict", title: "verdict", show: stateChip },
  { key: "change", title: "change", show: stateChip },
  { key: "arch", title: "arch" },
  { key: "kernel", title: "kernel" },
  { key: "ratio", title: "change in time", show: ratioCell },
  { key: "calls", title: "calls", show: count },
  { key: "time_s", title: "time", show: time },
  { key: "tflops", title: "speed", show: speed },
  { key: "gbps", title: "GB/s", show: figure },
  { key: "roofline_share", title: "of roof", show: share },
  { key: "spread", title: "spread", show: share },
].filter(({ key }) => key === "name" || (key in data.columns && (!["arch", "kernel"].includes(key) || wordsOf(key).length > 1)));
const classOf = (key) => (isText(key) || key === "name" ? key : `${key} number`);

function detailsRow(row) {
  const of = (key, show = String) => value(key, row) !== null && show(value(key, row));
  const list = (words) => words.join(", ");
  const command = (pieces) => {
    const copy = element("button", { type: "button", className: "copy", ariaLive: "polite" }, "Copy");
    return element("span", { className: "command" }, element("code", {}, pieces.join(value("case_id", row))), copy);
  };
  const problem = (name) => (document.getElementById(name.replace(" ", "-"))?.matches(".problem") ? element("a", { href: `#${name.replace(" ", "-")}` }, name) : name);
  const address = `#cases?${new URLSearchParams({ q: value("case_id", row), open: keyOf(row) })}`;
  const facts = {
    Reason: of("reason"),
    Cause: of("cause"),
    "Part of": of("problem", problem),
    Kernels: of("agreement"),
    "Software or device": of("blame"),
    Change: of("change_reason"),
    "Times compared": [of("base_time_s", (s) => `base ${time(s)}`), of("new_time_s", (s) => `new ${time(s)}`)].filter(Boolean).join(", "),
    "Also differs": of("clues"),
    "Base's device kernels": of("base_kernels", list),
    "Device kernels": of("device_kernels", list),
    Timing: [of("timing"), of("spread", (part) => `spread: ${share(part)}`), of("gbps", (gbps) => `GB/s: ${figure(gbps)}`)].filter(Boolean).join("; "),
    "Counts for one launch": of("counters"),
    "Ran with": `${value("kernel", row)} on ${value("device", row) ?? value("arch", row)}`,
    Suites: of("suite", list),
    "Defined at": of("source"),
    "Id and link": element("a", { href: address }, value("case_id", row)),
    Reproduce: of("repro", command),
    Profile: of("profile", command),
    "In full": of("show", command),
  };
  const pairs = Object.entries(facts).flatMap(([name, fact]) => (fact ? [element("dt", {}, name), element("dd", {}, fact)] : []));
  const cell = element("td", { colSpan: COLUMNS.length }, element("dl", { className: "pairs" }, ...pairs));
  return element("tr", { className: "story" }, cell);
}

// Return the row and, if it is open, its details. The keyboard uses the row's button, whose click reaches the row.
function caseRows(row, isOpen, onToggle) {
  const cells = COLUMNS.map(({ key, title, show = String }) => {
    const found = value(key, row);
    const cell = element("td", { className: classOf(key) }, ...(found === null ? [] : [show(found, row)]));
    cell.dataset.label = title;
    return cell;
  });
  const button = element("button", { type: "button", className: "opener", ariaExpanded: isOpen, ariaLabel: `Details of ${titleOf(row)}` });
  cells[0].prepend(button);
  const node = element("tr", { className: "case" }, ...cells);
  node.onclick = ({ target }) => {
    if (target !== button && !getSelection().isCollapsed && node.contains(getSelection().anchorNode)) return; // a drag to select
    button.ariaExpanded = isOpen = !isOpen;
    if (isOpen) node.after(detailsRow(row));
    else node.nextSibling.remove();
    onToggle(isOpen);
  };
  return isOpen ? [node, detailsRow(row)] : [node];
}

