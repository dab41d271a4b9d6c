// Runs the table of cases. The whole view is in the address, as in #cases?verdict=failed&sort=-time_s, so that links,
// Back and a reload all work. It filters and sorts row numbers, and draws only the page in view.
const PAGE_ROWS = 50;
const MENUS = ["verdict", "change", "problem", "suite", "arch", "kernel", "mark"];
const WIDER_CHOICES = new Map([["verdict=failed", "all failures"], ["change=regression", "all regressions"]]);
const [section, filters, table, found, pager, previous, next, clear] =
  ["cases", "filters", "table", "found", "pager", "previous", "next", "clear"].map((id) => document.getElementById(id));
let view = new URLSearchParams();

const sorted = (rows, keys, sign) => [...rows].sort((a, b) => (keys[a] === null) - (keys[b] === null) || sign * (keys[a] - keys[b]));
const everyRow = Array.from({ length: data.rows }, (_, row) => row);
// Failures come first, then regressions, and within each kind the largest slowdown.
const urgency = everyRow.map((row) => {
  const [verdict, change] = [value("verdict", row), value("change", row)];
  const own = toneOrder.indexOf((verdict ?? change)[0]);
  return change?.[1] ? Math.min(own, toneOrder.indexOf("slower")) : own;
});
const orders = new Map([["", sorted("ratio" in data.columns ? sorted(everyRow, ranks("ratio"), -1) : everyRow, urgency, 1)]]);

function orderOf(sort) {
  const key = sort.replace(/^-/, "");
  if (!COLUMNS.some((column) => column.key === key) || !data.rows) return orders.get("");
  if (!orders.has(sort)) orders.set(sort, sorted(orders.get(""), ranks(key), sort === key ? 1 : -1));
  return orders.get(sort);
}

const pageNumber = () => Math.max(1, parseInt(view.get("page")) || 1);

// Which columns fit depends on the run as well as on the screen, so no media query can tell.
function fit() {
  table.className = "";
  for (const layout of ["lean", "stacked"]) if (table.offsetWidth > table.parentNode.clientWidth) table.classList.add(layout);
}

function draw() {
  const sort = view.get("sort") ?? "";
  const tests = MENUS.filter((key) => view.get(key)).map((key) => where(key, (word) => word === view.get(key)));
  if (view.get("q")) tests.push(searchTest(view.get("q")));
  const shown = orderOf(sort).filter((row) => tests.every((test) => test(row)));
  const page = Math.min(pageNumber(), Math.ceil(shown.length / PAGE_ROWS) || 1);
  const first = (page - 1) * PAGE_ROWS;
  const rows = shown.slice(first, first + PAGE_ROWS);
  const open = view.getAll("open");
  table.tBodies[0].replaceChildren(...rows.flatMap((row) => caseRows(row, open.includes(keyOf(row)), (isOpen) => noteOpen(keyOf(row), isOpen))));
  const range = shown.length > PAGE_ROWS ? `${count(first + 1)} to ${count(first + rows.length)} of ` : "";
  const among = shown.length < data.rows ? `, filtered from ${count(data.rows)}` : "";
  found.textContent = shown.length ? `${range}${count(shown.length)} result${shown.length === 1 ? "" : "s"}${among}` : "No case matches";
  COLUMNS.forEach(({ key }, place) => {
    table.tHead.rows[0].cells[place].ariaSort = sort === key ? "ascending" : sort === `-${key}` ? "descending" : null;
  });
  pager.hidden = shown.length <= PAGE_ROWS;
  [previous.disabled, next.disabled] = [page === 1, first + PAGE_ROWS >= shown.length];
  [previous.value, next.value] = [page - 1, page + 1];
  fit();
}

const remember = () => history.replaceState(null, "", `#cases${String(view) && `?${view}`}`);

function change(settings) {
  for (const [name, word] of Object.entries({ page: "", ...settings })) word ? view.set(name, word) : view.delete(name);
  draw();
  remember();
}

function noteOpen(key, isOpen) {
  const others = view.getAll("open").filter((other) => other !== key);
  view.delete("open");
  for (const one of isOpen ? [...others, key] : others) view.append("open", one);
  remember();
}

function fillFields() {
  filters.elements.q.value = view.get("q") ?? "";
  for (const key of MENUS) {
    const [menu, word] = [filters.elements[key], view.get(key) ?? ""];
    // A link may ask for something that this run lacks. The menu must still show why the table is empty.
    if (![...menu.options].some((option) => option.value === word)) menu.add(new Option(word, word));
    menu.value = word;
    menu.hidden = !word && wordsOf(key).length < 2;
  }
}

function goToTable() {
  section.scrollIntoView();
  (table.querySelector(".opener[aria-expanded=true]") ?? section.querySelector("h2")).focus();
}

function followAddress() {
  const [anchor, ...query] = location.hash.split("?");
  view = new URLSearchParams(anchor === "#cases" ? query.join("?") : "");
  fillFields();
  draw();
  if (anchor === "#cases") goToTable();
}

for (const { key, title } of COLUMNS) {
  const button = element("button", { type: "button" }, title);
  const [usual, other] = isText(key) ? [key, `-${key}`] : [`-${key}`, key];
  button.onclick = () => change({ sort: view.get("sort") === usual ? other : usual });
  table.tHead.rows[0].append(element("th", { className: classOf(key), scope: "col" }, button));
}

for (const key of MENUS) {
  const words = [...new Set(wordsOf(key).flat().filter(Boolean))];
  words.sort(key === "verdict" || key === "change" ? (a, b) => toneOrder.indexOf(a) - toneOrder.indexOf(b) : collator.compare);
  const options = words.map((word) => new Option(WIDER_CHOICES.get(`${key}=${word}`) ?? word.replace(/^not_run$/, "not run"), word));
  clear.before(element("select", { name: key, ariaLabel: key }, new Option(`any ${key}`, ""), ...options));
}

filters.oninput = ({ target }) => change({ [target.name]: target.value });
filters.onsubmit = (event) => event.preventDefault();
clear.onclick = () => {
  change(Object.fromEntries(["q", ...MENUS].map((name) => [name, ""])));
  fillFields();
};
previous.onclick = next.onclick = ({ target }) => {
  change({ page: target.value === "1" ? "" : target.value });
  section.scrollIntoView();
  table.querySelector(".opener").focus({ preventScroll: true });
};
// A link to the view that is already showing changes no address.
document.addEventListener("click", ({ target }) => {
  if (location.hash.startsWith("#cases") && target.closest("a")?.hash === location.hash) goToTable();
});
let fittedWidth = innerWidth;
addEventListener("resize", () => {
  if (fittedWidth !== innerWidth) fit(); // a phone changes only the height as it scrolls
  fittedWidth = innerWidth;
});
addEventListener("hashchange", followAddress);
followAddress();
