// Building elements, and wording numbers and times. Text is only ever added as text.

export const $ = (id) => document.getElementById(id);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat(3).filter((child) => child || child === 0));
  return element;
}

export const h = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

export const s = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const shown = new WeakMap();

// Leaves what has not changed alone, so that a refresh takes no focus and swallows no click.
export function show(id, ...children) {
  const parent = $(id), fresh = h("div", {}, children);
  if (shown.get(parent) === fresh.innerHTML) return;
  shown.set(parent, fresh.innerHTML);
  const wasOpen = parent.querySelector("details[open]");
  parent.replaceChildren(...fresh.childNodes);
  if (wasOpen) parent.querySelector("details")?.setAttribute("open", "");
}

export const table = (header, rows) =>
  h("table", {}, header && h("tr", {}, header.map((name) => h("th", {}, name))), rows);

export const row = (cells, attributes = {}) =>
  h("tr", attributes, cells.map((cell) => h("td", {}, cell)));

// Resolves to the fields' values, or to null if it is cancelled.
export function ask(title, text, action, fields = []) {
  const dialog = $("dialog");
  const inputs = fields.map(({ label, ...attributes }, i) => h("input", { id: `ask-${i}`, ...attributes }));
  dialog.replaceChildren(h("form", { method: "dialog" },
    h("h2", {}, title),
    h("p", {}, text),
    fields.map(({ label }, i) => [h("label", { for: `ask-${i}` }, label), inputs[i]]),
    h("div", { class: "row actions" },
      h("button", { id: "confirm", class: "primary", value: "yes" }, action),
      // With nothing to type, a second Enter must not confirm unseen.
      h("button", { type: "button", autofocus: !fields.length, click: () => dialog.close() }, "Cancel"))));
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue ? inputs.map((input) => input.value.trim()) : null);
  });
}

// As many decimals as give two digits of the model's error, and no more.
export function figure(value, error) {
  if (value === null || value === undefined) return "–";
  if (!(error > 0)) return String(Number(value.toPrecision(5)));
  return value.toFixed(Math.min(12, Math.max(0, 1 - Math.floor(Math.log10(error)))));
}

export const signed = (value, error) => (value > 0 ? "+" : "") + figure(value, error).replace("-", "−");

export const sentence = (text) => text && text[0].toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");

export const counted = (count, thing) => `${count} ${thing}${count === 1 ? "" : "s"}`;

export function when(time, parts = { day: "numeric", month: "short", hour: "2-digit", minute: "2-digit" }) {
  return new Date(time * 1000).toLocaleString(undefined, { hourCycle: "h23", ...parts });
}

export function duration(seconds) {
  const [size, unit] = [[86400, "days"], [3600, "h"], [60, "min"]].find(([n]) => seconds >= 2 * n) ?? [1, "s"];
  return `${Math.max(0, Math.round(seconds / size))} ${unit}`;
}
