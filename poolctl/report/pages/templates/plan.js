
// The plan's file searches its own rows.

const MOST_ROWS = 20;

function matching(section, heading, words) {
  const has = text => words.every(word => text.toLowerCase().includes(word));
  const name = row => row.cells[0].textContent.toLowerCase();
  const rows = all(`${section} tbody tr`).filter(row => has(row.textContent));
  if (!rows.length) return [];
  rows.sort((a, b) => words.includes(name(b)) - words.includes(name(a)));
  const table = rows[0].closest("table").cloneNode(), body = document.createElement("tbody");
  table.append(rows[0].closest("table").tHead.cloneNode(true), body);
  body.append(...rows.slice(0, MOST_ROWS).map(row => row.cloneNode(true)));
  for (const list of all(".names", body)) {
    const names = list.textContent.trim().split("\n"), hits = names.filter(has);
    const others = names.filter(each => !has(each)).join("\n");
    list.replaceChildren(...(hits.length ? [element("mark", `${hits.join("\n")}\n`)] : []), others);
    list.closest("details").open = hits.length > 0 || rows.length === 1;
  }
  const count = rows.length > MOST_ROWS ? `the first ${MOST_ROWS} of ${rows.length}` : rows.length;
  const found = document.createElement("section");
  found.append(element("h2", `${heading}: ${count}`), table);
  return [found];
}

const search = offerSearch(text => {
  const words = text.toLowerCase().split(/\s+/).map(word => word.replace(/^(pod|node)\//, ""));
  const sections = {"#waiting": "Waiting pods", "#gangs": "Gangs", "#nodes": "Nodes"};
  const found = Object.entries(sections).flatMap(([section, heading]) => matching(section, heading, words));
  return found.length ? found : [element("p", "No node or pod matches.", "notice")];
});
one("#search").addEventListener("submit", event => { event.preventDefault(); search(); });

function openTarget() {
  for (const fold of all("tr:target details")) fold.open = true;
}
addEventListener("hashchange", openTarget);
addEventListener("load", openTarget);
