
// The dashboard asks its server for the same page again, and replaces the parts that have changed.

const EVERY = 5000;
// Above the 30 seconds for which a standby waits for the leader.
const PATIENCE = 35000;
const parts = page => all("#state, #links, #health, main > *", page);
// As they were served, before the reader opened anything.
let asServed = new Map(parts(document).map(part => [part.id, part.outerHTML]));
let loadedAt = new Date(), next;

async function fetchPage(url) {
  const answer = await fetch(url, {signal: AbortSignal.timeout(PATIENCE)});
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  if (!page.querySelector("#health")) throw new Error(`it answered ${answer.status}`);
  return {page, busy: answer.status === 503};
}

function replaceParts(page, busy) {
  const here = place(), focused = document.activeElement.closest("main a")?.getAttribute("href");
  const served = new Map(parts(page).map(part => [part.id, part.outerHTML]));
  const latest = part => (served.get(part.id) === asServed.get(part.id) && document.getElementById(part.id)) || part;
  // Text that the reader has selected is about to be copied.
  const keepsContent = busy || (!getSelection().isCollapsed && one("main").contains(getSelection().anchorNode));
  for (const part of all(keepsContent ? "#health" : "#state, #links, #health", page)) {
    if (latest(part) === part) document.getElementById(part.id).replaceWith(part);
  }
  if (keepsContent) {
    one("#state .badge").replaceWith(page.querySelector("#state .badge"));
    asServed.set("health", served.get("health")).delete("state");
  } else {
    const main = one("main"), wanted = all("main > *", page).map(latest);
    for (const part of [...main.children]) if (!wanted.includes(part)) part.remove();
    wanted.forEach((part, index) => { if (main.children[index] !== part) main.insertBefore(part, main.children[index]); });
    asServed = served;
    loadedAt = new Date();
  }
  returnTo(here);
  if (focused && document.activeElement === document.body) {
    all("main a").find(link => link.getAttribute("href") === focused)?.focus({preventScroll: true});
  }
}

function sayOutOfDate(tone, badge, text) {
  const here = place(), alerts = element("div", "", "alerts");
  alerts.append(element("p", `${text} It is as it was at ${loadedAt.toISOString().slice(11, 19)} UTC.`, `notice ${tone}`));
  one("#health").replaceChildren(alerts);
  one("#state .badge").replaceWith(element("span", badge, `badge ${tone}`));
  asServed.delete("health");
  asServed.delete("state");
  returnTo(here);
}

async function refresh() {
  clearTimeout(next);
  if (document.hidden || !one("#live").checked) return;
  const began = performance.now();
  try {
    const {page, busy} = await fetchPage(location.pathname + location.search);
    if (one("#live").checked) replaceParts(page, busy);
  } catch (error) {
    sayOutOfDate("bad", "no answer", `This page cannot reach poolctl (${error.message}).`);
  }
  clearTimeout(next);
  // A page that is slow to make is asked for less often.
  next = setTimeout(refresh, Math.min(6 * EVERY, EVERY + 4 * (performance.now() - began)));
}

one("#live").parentElement.hidden = false;
one("#live").addEventListener("change", event => {
  if (event.target.checked) refresh();
  else sayOutOfDate("warn", "not live", "This page is not being refreshed.");
});
document.addEventListener("visibilitychange", refresh);
next = setTimeout(refresh, EVERY);

offerSearch(async text => {
  try {
    const {page} = await fetchPage(`search?${new URLSearchParams({q: text})}`);
    return all(page.querySelector("main > *") ? "main > *" : "#health .notice", page);
  } catch (error) {
    return [element("p", `The search failed (${error.message}).`, "notice bad")];
  }
});
