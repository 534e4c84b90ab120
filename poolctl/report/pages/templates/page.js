"use strict";
// What the plan's file and the dashboard share: keeping the reader's place, and the search box.
// Both pages can be read without it. No text from the cluster is ever parsed as markup here.

const one = selector => document.querySelector(selector);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const KEYED = "main [id], main [data-key]";
const keyOf = element => element.id || element.dataset.key;

// The header and the notices under it stay in view, so links must scroll their targets clear of both.
function measureTop() {
  const header = one("header"), style = document.documentElement.style;
  const height = getComputedStyle(header).position === "sticky" ? header.offsetHeight : 0;
  const covered = height + (one(".alerts")?.offsetHeight ?? 0);
  style.setProperty("--header", `${height}px`);
  style.setProperty("--covered", `${covered}px`);
  return covered;
}

function folds() {
  const counts = new Map();
  return all("details").map(fold => {
    const owner = keyOf(fold.closest("[id], [data-key]"));
    counts.set(owner, (counts.get(owner) ?? 0) + 1);
    return [`${owner} ${counts.get(owner)}`, fold];
  });
}

// A place is named by the things in view, and not in pixels, since whatever is above them may grow or shrink.
function place() {
  const covered = measureTop(), inView = [];
  for (const element of scrollY ? all(KEYED) : []) {
    if (!element.checkVisibility()) continue;
    const {top, bottom} = element.getBoundingClientRect();
    if (top >= innerHeight) break;
    if (bottom > covered) inView.push([keyOf(element), top]);
  }
  inView.sort((a, b) => Math.abs(a[1] - covered) - Math.abs(b[1] - covered));
  return {inView, open: folds().filter(([, fold]) => fold.open).map(([key]) => key)};
}

function returnTo({inView, open}) {
  for (const [key, fold] of folds()) if (open.includes(key)) fold.open = true;
  measureTop();
  const elements = new Map(all(KEYED).map(element => [keyOf(element), element]));
  const [key, top] = inView.find(([key]) => elements.get(key)?.checkVisibility()) ?? [];
  if (key) scrollBy(0, elements.get(key).getBoundingClientRect().top - top);
  else if (!inView.length) scrollTo(0, 0);
}

addEventListener("resize", measureTop);
addEventListener("pagehide", () => sessionStorage.setItem(location.href, JSON.stringify(place())));
addEventListener("load", () => {
  const left = sessionStorage.getItem(location.href);
  sessionStorage.removeItem(location.href);
  measureTop();
  if (left && ["reload", "back_forward"].includes(performance.getEntriesByType("navigation")[0]?.type)) {
    // After the browser's own attempt, which goes by pixels.
    setTimeout(returnTo, 0, JSON.parse(left));
  }
});

// `find` gives the elements to show for what has been typed.
function offerSearch(find) {
  const box = one("#search input"), panel = one("#found");
  let timer, latest = 0;
  const close = () => { clearTimeout(timer); latest++; panel.replaceChildren(); };
  const show = async () => {
    const turn = ++latest, text = box.value.trim(), results = text ? await find(text) : [];
    if (turn !== latest) return;
    for (const result of results) for (const each of [result, ...all("[id]", result)]) each.removeAttribute("id");
    panel.replaceChildren(...results);
  };
  one("#search").hidden = false;
  box.addEventListener("input", () => { clearTimeout(timer); timer = setTimeout(show, 250); });
  addEventListener("click", ({target}) => { if (target.closest("a") || !target.closest("#found, #search")) close(); });
  addEventListener("keydown", event => {
    if (event.key === "Escape") close();
    if (event.key === "/" && event.target !== box) { event.preventDefault(); box.select(); }
  });
  return show;
}

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), {textContent: text, className});
}
