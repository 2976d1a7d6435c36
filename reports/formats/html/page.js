"use strict";

// Steps through each trace. The page says all that it has to say without this script.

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
  if (figure.closest("details:not([open])")) return -Infinity;
  const box = figure.getBoundingClientRect();
  return Math.min(box.bottom, innerHeight) - Math.max(box.top, 0);
}

const steppers = new Map([...document.querySelectorAll(".trace")].map((figure) => [figure, stepper(figure)]));

// Keys go to the trace in focus. Without one, all but Home and End go to the trace that fills most of the window.
document.addEventListener("keydown", (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  let figure = document.activeElement.closest(".trace");
  if (!figure || shownHeight(figure) <= 0) {
    if (["Home", "End"].includes(event.key) || document.activeElement.matches(".scroll[tabindex='0']")) return;
    const inView = [...steppers.keys()].filter((each) => shownHeight(each) > 0);
    figure = inView.sort((a, b) => shownHeight(b) - shownHeight(a))[0];
  }
  if (figure && steppers.get(figure)(event.key)) event.preventDefault();
});
