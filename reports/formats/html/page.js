"use strict";

// Steps through each trace, filters the index and copies code. The page says all that it has to say without this script.

function reveal(box, part, start, size, scrolled) {
  const outer = box.getBoundingClientRect();
  const inner = part.getBoundingClientRect();
  box[scrolled] += inner[start] + inner[size] / 2 - outer[start] - outer[size] / 2;
}

function stepper(figure) {
  const columns = [...figure.querySelectorAll(".column")];
  const rows = [...figure.querySelectorAll("tbody tr")];
  const headers = [...figure.querySelectorAll("th")].map((cell) => cell.textContent);
  const marked = Math.max(0, rows.findIndex((row) => row.classList.contains("marked")));
  let current = marked;

  function go(position) {
    for (const part of [columns[current], rows[current]]) part.classList.remove("current");
    current = Math.max(0, Math.min(rows.length - 1, position));
    for (const part of [columns[current], rows[current]]) part.classList.add("current");
    const [step, time, thread, action, ...state] = [...rows[current].cells].map((cell) => cell.textContent);
    const after = state.map((value, index) => `${headers[index + 4]}: ${value || "none"}`).join(", ");
    figure.querySelector(".now").textContent =
      `Step ${step} at ${time} ms, ${thread}: ${action}` + (after ? ` (${after})` : "");
    reveal(figure.querySelector(".strip"), columns[current], "left", "width", "scrollLeft");
    reveal(figure.querySelector(".steps"), rows[current], "top", "height", "scrollTop");
  }

  function press(key) {
    const target = { ArrowLeft: current - 1, ArrowRight: current + 1, Home: 0, End: rows.length, v: marked, V: marked };
    if (!Object.hasOwn(target, key)) return false;
    go(target[key]);
    return true;
  }

  for (const parts of [columns, rows]) {
    parts.forEach((part, position) => part.addEventListener("click", () => go(position)));
  }
  for (const button of figure.querySelectorAll("button")) {
    button.addEventListener("click", () => press(button.dataset.key));
  }
  figure.closest("details")?.addEventListener("toggle", () => go(current));
  figure.querySelector(".controls").hidden = false;
  go(current);
  return press;
}

function shownHeight(figure) {
  if (figure.closest("details:not([open]), [hidden]")) return -Infinity;
  const box = figure.getBoundingClientRect();
  return Math.min(box.bottom, innerHeight) - Math.max(box.top, 0);
}

const steppers = new Map([...document.querySelectorAll(".trace")].map((figure) => [figure, stepper(figure)]));

// Keys go to the trace in focus. Without one, all but Home and End go to the trace that fills most of the window.
document.addEventListener("keydown", (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey || event.target.matches("input, select")) return;
  let figure = document.activeElement.closest(".trace");
  if (!figure || shownHeight(figure) <= 0) {
    if (["Home", "End"].includes(event.key) || document.activeElement.matches(".scroll[tabindex='0']")) return;
    const inView = [...steppers.keys()].filter((each) => shownHeight(each) > 0);
    figure = inView.sort((a, b) => shownHeight(b) - shownHeight(a))[0];
  }
  if (figure && steppers.get(figure)(event.key)) event.preventDefault();
});

async function copy(button) {
  const code = button.parentElement.querySelector("code");
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    // A page that is served over plain HTTP has no clipboard, so the reader is left one key from it.
    getSelection().selectAllChildren(code);
    button.textContent = "Selected";
  }
}

for (const button of document.querySelectorAll(".copy")) {
  button.hidden = false;
  button.addEventListener("click", () => copy(button));
  button.addEventListener("blur", () => { button.textContent = "Copy"; });
}

function startFilter(index) {
  const controls = [...index.querySelectorAll("input, select")];
  const rows = [...index.querySelectorAll(".listed")];
  const links = [...index.querySelectorAll(".listed a")];
  const sectionOf = (link) => document.getElementById(link.hash.slice(1));
  const texts = new Map([...new Set(links.map(sectionOf))].map((each) => [each, each.textContent.toLowerCase()]));

  function apply() {
    const wanted = Object.fromEntries(controls.map((control) => [control.name, control.value]));
    const words = wanted.words.toLowerCase().split(/\s+/);
    const shown = new Set();
    for (const link of links) {
      const facts = { ...link.closest(".listed").dataset, name: link.dataset.name };
      const holds = (word) => texts.get(sectionOf(link)).includes(word) || facts.name.toLowerCase().includes(word);
      link.hidden = !(Object.keys(facts).every((key) => !wanted[key] || wanted[key] === facts[key]) && words.every(holds));
      if (!link.hidden) shown.add(sectionOf(link));
    }
    for (const section of texts.keys()) section.hidden = !shown.has(section);
    for (const row of rows) row.hidden = !row.querySelector("a:not([hidden])");
    index.querySelector("output").textContent = `${shown.size} of ${texts.size}`;
  }

  index.addEventListener("input", apply);
  index.addEventListener("change", apply);
  addEventListener("hashchange", () => {
    const target = document.getElementById(location.hash.slice(1));
    if (!target?.closest("[hidden]")) return;
    for (const control of controls) control.value = "";
    apply();
    target.scrollIntoView();
  });
  index.querySelector(".filter").hidden = false;
  apply();
}

document.querySelectorAll("#index").forEach(startFilter);

addEventListener("beforeprint", () => {
  const folded = [...document.querySelectorAll("details:not([open])")];
  for (const each of folded) each.open = true;
  addEventListener("afterprint", () => folded.forEach((each) => { each.open = false; }), { once: true });
});
